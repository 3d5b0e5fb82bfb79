// A library whose constructor leaves a message for dlerror.
#include <dlfcn.h>

static void* missing;

__attribute__((constructor)) static void look_for_plugin(void) { missing = dlopen("missing.so", RTLD_NOW); }

void* early_plugin(void) { return missing; }
