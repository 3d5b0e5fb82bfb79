/* Another library's function must not be displaced by one of petamem.h that has its name. */
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
  const int scopes[] = {RTLD_LOCAL, RTLD_GLOBAL};
  for (int i = 0; i < 2; i++) {
    void* library = dlopen("own_domains.so", RTLD_NOW | scopes[i]);
    if (library == NULL || ((long (*)(void))dlsym(library, "use_own_domain"))() != 50) return 1;
  }
  return puts("ok") < 0;
}
