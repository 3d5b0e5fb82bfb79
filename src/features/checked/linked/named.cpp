// Importing one of these marks a program as a user of names, so only those that call them link this file.
#include "features/checked/linked/library.h"

NV_WRAP(void*, nvrealloc, void* object, size_t size) {
  nvchecked_freeing(object, __builtin_return_address(0));
  return __real_nvrealloc(object, size);
}

NV_WRAP(void*, nvrecover, void* to, size_t size, const char* name) {
  nv::checked::writes(to, size);
  return __real_nvrecover(to, size, name);
}
