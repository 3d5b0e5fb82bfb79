#include "features/ordinary/tools/tool.h"

#include <sys/mman.h>

#include "os/loading/loaded_object.h"
#include "os/syscall.h"

extern "C" [[gnu::weak]] void __msan_init();

namespace nv::ordinary {

NV_SHARED_STATE(Tool*, tool, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

class NoTool final : public Tool {};
NV_SHARED_STATE(NoTool, no_tool, /*fork=*/os::kKept, /*resume=*/os::kKept);

using Move = void* (*)(void*, const void*, size_t);
NV_SHARED_STATE(Move, programs_move, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool is_read_only_now(const os::LoadedObject& object, Address address) {
  return std::ranges::any_of(object.segments(), [&](const Elf64_Phdr& segment) {
    const Address begin = object.bias() + segment.p_vaddr;
    return segment.p_type == PT_GNU_RELRO &&
           ByteRange{begin, align_down(begin + segment.p_memsz, kPageSize)}.contains(address);
  });
}

// A sanitizer replaces memcpy() and its kin for every library. It would find the runtime in red zones, and
// racing with itself, so this library's own calls are bound to the C library again.
void bypass_interceptors() {
  const link_map* map = _r_debug.r_map;
  while (map->l_ld != _DYNAMIC) map = map->l_next;
  const os::LoadedObject own(*map);
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& entry :
         std::span(at<const Elf64_Rela>(own.address(table)), own.value(size) / sizeof(Elf64_Rela))) {
      const Elf64_Sym& symbol = at<const Elf64_Sym>(own.address(DT_SYMTAB))[ELF64_R_SYM(entry.r_info)];
      const std::string_view name = own.name_of(symbol);
      const bool is_wanted = symbol.st_shndx == SHN_UNDEF &&
                             (name.starts_with("mem") || name.starts_with("str") || name == "bcmp");
      void* real = is_wanted ? os::find_in_glibc(name.data()) : nullptr;
      if (real == nullptr) continue;
      const ByteRange slot = ByteRange::sized(own.bias() + entry.r_offset, sizeof real);
      protect_loaded(slot, PROT_READ | PROT_WRITE);
      *at<void*>(slot.begin) = real;
      if (is_read_only_now(own, slot.begin)) protect_loaded(slot, PROT_READ);
    }
  }
}

}  // namespace

void choose_tool() {
  if (&__msan_init != nullptr)
    os::fatal(
        "MemorySanitizer is not supported, since its shadow lies where persistent memory must: use valgrind");
  tool = &no_tool;
  for (Tool* found : {find_valgrind(), find_address_sanitizer(), find_thread_sanitizer()}) {
    if (found != nullptr) tool = found;
  }
}

void start_tool() {
  programs_move = memmove;
  // The address must be taken before it changes.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (tool != &no_tool) bypass_interceptors();
  tool->start();
  os::set_abandon_hook([] { tool->print_stack(); });
}

void protect_loaded(ByteRange bytes, int protection) {
  const ByteRange pages = bytes.whole_pages();
  if (const long result = os::sys(SYS_mprotect, pages.begin, pages.size(), protection); result != 0)
    os::fatal("cannot prepare for ", tool->name(), " (mprotect): ", os::Errno{result});
}

void move_for_program(void* to, const void* from, size_t size) { programs_move(to, from, size); }

}  // namespace nv::ordinary
