// The functions of petamem.h whose names another library may have too. Preloading must not take its place, so
// each is a stub that jumps to whichever is meant, with all arguments as they were.
#include <dlfcn.h>
#include <link.h>

#include "arch/jumps.h"
#include "features/spaces/api/entry.h"
#include "features/spaces/with_views/domains.h"
#include "os/loading/loader.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

struct CommonName : arch::LazyFunction {
  const char* name;
  void* own;
};

namespace {

// In an object that was loaded with local scope, and may be unloaded again.
void* find_local(const char* name) {
  void* found = nullptr;
  for (const link_map* object = _r_debug.r_map; object != nullptr && found == nullptr;
       object = object->l_next) {
    void* handle = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    if (void* own = dlsym(handle, name); own != dlsym(RTLD_DEFAULT, name)) found = own;
    dlclose(handle);
  }
  return found;
}

// The target stays null until it is known for good.
void* resolve_common_name(arch::LazyFunction& function) {
  auto& entry = static_cast<CommonName&>(function);
  runtime::start();
  if (spaces::use.calls_petamem) return entry.target = entry.own;
  const os::ErrorsAside aside;
  if (void* next = dlsym(RTLD_NEXT, entry.name)) return entry.target = next;
  void* local = find_local(entry.name);
  return local != nullptr ? local : entry.own;
}

}  // namespace

#define NV_COMMON_NAME(name)                                                          \
  [[gnu::used]] CommonName nv_##name{                                                 \
      {nullptr, resolve_common_name}, #name, reinterpret_cast<void*>(&spaces::name)}; \
  NV_LAZY_FUNCTION(name, nv_##name)

extern "C" {
NV_COMMON_NAME(container_create);
NV_COMMON_NAME(container_kill);
NV_COMMON_NAME(domain_create);
NV_COMMON_NAME(domain_kill);
NV_COMMON_NAME(domain_privs_mod);
NV_COMMON_NAME(domain_malloc);
NV_COMMON_NAME(domain_free);
}
