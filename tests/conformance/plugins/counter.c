// A library with initialised, zeroed and thread-local data, for dlopen.

static int shared_count = 100;
static int zeroed_count;
static __thread int own_count = 10;

int count_shared(void) { return ++shared_count + zeroed_count++; }

int count_own(void) { return ++own_count; }
