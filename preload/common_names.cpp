// The functions of petamem.h whose names another library may have too. Preloading must not take its place.
#include <dlfcn.h>
#include <link.h>

#include "api/runtime.h"
#include "api/space_domains.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

using AnyFunction = long (*)(long, long, long, long, long, long);

// Another object's function of that name, or null. That object may have been loaded with local scope.
AnyFunction find_other(const char* name) {
  if (api::uses_spaces()) return nullptr;
  void* found = dlsym(RTLD_NEXT, name);
  for (const link_map* object = _r_debug.r_map; object != nullptr && found == nullptr;
       object = object->l_next) {
    void* handle = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    if (void* own = dlsym(handle, name); own != dlsym(RTLD_DEFAULT, name)) found = own;
    dlclose(handle);
  }
  return reinterpret_cast<AnyFunction>(found);
}

}  // namespace

#define NV_COMMON_NAME(name, ...)                                                                       \
  extern "C" [[gnu::visibility("default")]] long name(long a, long b, long c, long d, long e, long f) { \
    const AnyFunction other = find_other(#name);                                                        \
    return other != nullptr ? other(a, b, c, d, e, f) : os::to_word(api::name(__VA_ARGS__));            \
  }

NV_COMMON_NAME(container_create)
NV_COMMON_NAME(container_kill, a)
NV_COMMON_NAME(domain_create)
NV_COMMON_NAME(domain_kill, a)
NV_COMMON_NAME(domain_privs_mod, a, b, c)
NV_COMMON_NAME(domain_malloc, at<const char>(a), b, c)
NV_COMMON_NAME(domain_free, at<const char>(a), at(b))
