#!/bin/bash
# Not every machine can profile, so this runs what perf would have run.
printf '#!/bin/sh\nshift 2\nexec "$@"\n' >stand-ins/perf
chmod +x stand-ins/perf
sed -i -E 's/(warm_ups|updates)=[0-9]+/\1=1000/g; s| -p /dev/shm||' blocks/sh-1
run sh-1
printed '[0-9]'
