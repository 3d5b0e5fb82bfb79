// Most of this runs during relocation, where it must call nothing in another library.
#include "runtime/real_functions.h"

#include <sys/mman.h>

#include <array>

#include "os/loading/loaded_object.h"
#include "os/state.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::runtime {
namespace {

using os::is_same_text;
using os::LoadedObject;

struct Interposed {
  const char* name;
  const char* version;
  bool is_default;
  Address ours;
  Address real;
  // Null if another library has the next definition. That may call the C library's, which must not lead back.
  Elf64_Sym* in_c_library;
};

struct RealFunctions {
  std::array<Interposed, 320> table;
  std::span<const Interposed> all;
  bool precedes_c_library;  // If the library came too late, start() ends the program.
};
NV_SHARED_STATE(RealFunctions, interposed, /*fork=*/os::kKept, /*resume=*/os::kKept);

const link_map* find_own_map() {
  const link_map* object = _r_debug.r_map;
  while (object != nullptr && object->l_ld != _DYNAMIC) object = object->l_next;
  return object;
}

void find_real(Interposed& function, const link_map* first, const link_map* c_library) {
  for (const link_map* object = first; object != c_library; object = object->l_next) {
    const LoadedObject library(*object);
    if (const Elf64_Sym* symbol = library.find(function.name, function.version)) {
      function.real = library.location_of(*symbol);
      return;
    }
  }
  const LoadedObject library(*c_library);
  function.in_c_library = library.find(function.name, function.version);
  if (function.in_c_library != nullptr) function.real = library.location_of(*function.in_c_library);
}

// After relocation the loader takes these from the C library for its own locks, which must make no regions.
bool is_used_by_loader(const Interposed& function) {
  return is_same_text(function.name, "pthread_mutex_lock") ||
         is_same_text(function.name, "pthread_mutex_unlock");
}

int protection_of_symbols(const LoadedObject& library) {
  int protection = PROT_READ;
  for (const Elf64_Phdr& segment : library.segments()) {
    const ByteRange range = ByteRange::sized(library.bias() + segment.p_vaddr, segment.p_memsz);
    if (segment.p_type != PT_LOAD || !range.contains(library.address(DT_SYMTAB))) continue;
    protection |= (segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0;
    protection |= (segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0;
  }
  return protection;
}

void redirect(bool those_of_loader) {
  if (!interposed.precedes_c_library) return;
  const LoadedObject library(*os::find_c_library());
  const std::span<Elf64_Sym> symbols = library.symbols();
  const ByteRange pages = ByteRange::sized(address_of(symbols.data()), symbols.size_bytes()).whole_pages();
  const int protection = protection_of_symbols(library);
  if (os::sys(SYS_mprotect, pages.begin, pages.size(), protection | PROT_WRITE) != 0) return;
  for (const Interposed& function : interposed.all) {
    if (function.in_c_library == nullptr || is_used_by_loader(function) != those_of_loader) continue;
    function.in_c_library->st_value = function.ours - library.bias();
    function.in_c_library->st_info = ELF64_ST_INFO(ELF64_ST_BIND(function.in_c_library->st_info), STT_FUNC);
  }
  os::sys(SYS_mprotect, pages.begin, pages.size(), protection);
}

const Interposed& find_interposed(const char* name, const char* version) {
  resolve_real_functions();
  for (const Interposed& function : interposed.all) {
    if (function.real != 0 && is_same_text(function.name, name) &&
        (version != nullptr ? is_same_text(function.version, version) : function.is_default))
      return function;
  }
  os::fatal("cannot find ", name, " in a library that follows this one");
}

}  // namespace

// It finds no objects yet if the program has its own copy of _r_debug. The first call then does the work.
void resolve_real_functions() {
  const link_map* own_map = interposed.all.empty() ? find_own_map() : nullptr;
  if (own_map == nullptr) return;
  const link_map* c_library = os::find_c_library();
  for (const link_map* object = own_map; object != nullptr; object = object->l_next)
    interposed.precedes_c_library |= object == c_library;

  const LoadedObject own(*own_map);
  size_t count = 0;
  for (const Elf64_Sym& symbol : own.symbols()) {
    const char* version = own.version_of(symbol);
    const bool is_function = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF;
    if (!is_function || version == nullptr || is_same_text(version, "NVTHREADS_1")) continue;
    if (count == interposed.table.size()) os::fatal("the table of interposed functions is too small");
    Interposed& function = interposed.table[count++];
    function = {own.name_of(symbol), version, own.is_default(symbol), own.location_of(symbol), 0, nullptr};
    find_real(function, interposed.precedes_c_library ? own_map->l_next : c_library, c_library);
  }
  interposed.all = {interposed.table.data(), count};
  redirect(false);
}

void redirect_remaining_functions() {
  resolve_real_functions();
  redirect(true);
}

void* real_function(const char* name, const char* version) { return at(find_interposed(name, version).real); }

bool is_from_c_library(const char* name) { return find_interposed(name, nullptr).in_c_library != nullptr; }

}  // namespace nv::runtime
