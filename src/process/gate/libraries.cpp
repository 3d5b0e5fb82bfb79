// Telling the C library's own doings from the program's.
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>

#include "os/loading/loaded_object.h"
#include "process/gate/gate.h"
#include "process/process.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

struct LibraryCode {
  ByteRange c_library;
  ByteRange loader;
  ByteRange syscall_function;
  std::array<ByteRange, 2> mapping_functions;
};
NV_SHARED_STATE(LibraryCode, library_code, /*fork=*/os::kKept, /*resume=*/os::kKept);

int note_code(dl_phdr_info* object, size_t /*size*/, void* /*data*/) {
  for (const Elf64_Phdr& header : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
    if (header.p_type != PT_LOAD || (header.p_flags & PF_X) == 0) continue;
    const ByteRange code = ByteRange::sized(object->dlpi_addr + header.p_vaddr, header.p_memsz);
    if (code.contains(address_of(&gnu_get_libc_version))) library_code.c_library = code;
    if (object->dlpi_addr == _r_debug.r_ldbase) library_code.loader = code;
  }
  return 0;
}

// Each is a few instructions around one system call, with its return address on top of the stack. That holds
// only for those that glibc writes in assembly, and mmap is not one.
ByteRange small_function(const void* start) { return ByteRange::sized(address_of(start), 48); }

ByteRange small_function(const char* name) { return small_function(os::find_in_glibc(name)); }

}  // namespace

void locate_libraries() {
  dl_iterate_phdr(note_code, nullptr);
  library_code.mapping_functions = {small_function("munmap"), small_function("mprotect")};
}

void note_syscall_function(const void* function) { library_code.syscall_function = small_function(function); }

bool in_c_library(Address address) {
  return library_code.c_library.contains(address) || library_code.loader.contains(address);
}

bool is_internal_site(Address site) {
  return in_c_library(site) && !library_code.syscall_function.contains(site);
}

bool is_called_by_c_library(const Call& call) {
  Address caller = 0;
  return std::ranges::any_of(library_code.mapping_functions,
                             [&](ByteRange code) { return code.contains(call.site); }) &&
         read_user(caller, static_cast<long>(call.stack)) && library_code.c_library.contains(caller);
}

}  // namespace nv::process
