// The functions of petamem.h whose names another library may have too. Preloading must not take its place, so
// each is a stub that jumps to whichever is meant, with all arguments as they were.
#include <dlfcn.h>
#include <link.h>

#include "features/spaces/api/entry.h"
#include "features/spaces/with_views/domains.h"
#include "os/loading/loader.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

struct CommonName {
  std::atomic<void*> target;  // Null until it is known for good.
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

}  // namespace

extern "C" [[gnu::used]] void* nv_resolve_common_name(CommonName& entry) {
  runtime::start();
  if (spaces::use.calls_petamem) return entry.target = entry.own;
  const os::ErrorsAside aside;
  if (void* next = dlsym(RTLD_NEXT, entry.name)) return entry.target = next;
  void* local = find_local(entry.name);
  return local != nullptr ? local : entry.own;
}

asm(R"(
  .pushsection .text
  .macro move_arguments there
    .set offset, 0
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10
      .if \there
        mov %\register, offset(%rsp)
      .else
        mov offset(%rsp), %\register
      .endif
      .set offset, offset + 8
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7
      .if \there
        movups %xmm\number, 64 + 16 * \number(%rsp)
      .else
        movups 64 + 16 * \number(%rsp), %xmm\number
      .endif
    .endr
  .endm
nv_jump_to_common_name:
  .cfi_startproc
  cmpq $0, (%r11)
  je 1f
  jmp *(%r11)
1:
  sub $200, %rsp
  .cfi_adjust_cfa_offset 200
  move_arguments 1
  mov %r11, %rdi
  call nv_resolve_common_name
  mov %rax, %r11
  move_arguments 0
  add $200, %rsp
  .cfi_adjust_cfa_offset -200
  jmp *%r11
  .cfi_endproc
  .popsection
)");

#define NV_COMMON_NAME(name)                                                                        \
  [[gnu::used]] CommonName nv_##name{nullptr, #name, reinterpret_cast<void*>(&spaces::name)};       \
  asm(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\nlea nv_" #name \
      "(%rip), %r11\njmp nv_jump_to_common_name\n.popsection")

extern "C" {
NV_COMMON_NAME(container_create);
NV_COMMON_NAME(container_kill);
NV_COMMON_NAME(domain_create);
NV_COMMON_NAME(domain_kill);
NV_COMMON_NAME(domain_privs_mod);
NV_COMMON_NAME(domain_malloc);
NV_COMMON_NAME(domain_free);
}
