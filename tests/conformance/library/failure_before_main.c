// The message of a dlopen that failed in a constructor is still there in main.
#include <dlfcn.h>
#include <string.h>

#include "../common/check.h"

void* early_plugin(void);

int main(void) {
  CHECK(early_plugin() == NULL);
  const char* message = dlerror();
  CHECK(message != NULL && strstr(message, "missing.so") != NULL);
}
