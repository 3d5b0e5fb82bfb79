// Telling the library who frees an object, for its reports.
#include "features/checked/linked/library.h"

using nv::checked::persists;

// clang-format off
NV_WRAP(void, free, void* p) { if (persists(p)) nvchecked_freeing(p, __builtin_return_address(0)); __real_free(p); }
NV_WRAP(void*, realloc, void* p, size_t n) { if (persists(p)) nvchecked_freeing(p, __builtin_return_address(0)); return __real_realloc(p, n); }
NV_WRAP(void, nvfree, void* p) { nvchecked_freeing(p, __builtin_return_address(0)), __real_nvfree(p); }
// clang-format on
