#!/bin/bash
needs spaces
compile_around switch.c
[[ $(./switch) == 1 && $(./switch) == 2 ]]
cp build/examples/pipeline reader
printf '#!/bin/sh\necho to be or not to be | build/examples/pipeline ./reader\n' >producer
printf '#!/bin/sh\ncat && ./reader\n' >consumer
chmod +x producer consumer
run sh-1
printed 'be=2 not=1 or=1 to=2$'

needs views
compile_around container.c
[[ $(./container) == 'signed with 0' ]]
