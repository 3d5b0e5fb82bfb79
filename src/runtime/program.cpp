#include "runtime/program.h"

#include <dlfcn.h>

#include <span>
#include <string_view>

#include "os/loading/loaded_object.h"
#include "os/loading/loader.h"
#include "os/range.h"
#include "os/text.h"
#include "runtime/feature.h"
#include "runtime/real_functions.h"

extern "C" {
[[gnu::weak]] void __asan_init();
[[gnu::weak]] void __tsan_init();
[[gnu::weak]] void __msan_init();
[[gnu::weak]] void __lsan_init();
}

namespace nv::runtime {
namespace {

// Of liburing, libibverbs and libxdp.
constexpr std::string_view kPinningFunctions[] = {"io_uring_register_buf_ring",
                                                  "io_uring_setup_buf_ring",
                                                  "io_uring_queue_init_mem",
                                                  "ibv_reg_mr",
                                                  "ibv_reg_mr_iova",
                                                  "ibv_reg_mr_iova2",
                                                  "xsk_umem__create"};

constexpr std::string_view kStoreFunctions[] = {
    "nvopen",    "nvmalloc",  "nvrealloc",          "nvlookup",           "nvrecover",
    "nvcrashed", "isCrashed", "nvmalloc_versioned", "nvlookup_versioned", "nvdescribe",
    "nvlist",    "nvname",    "nvrename",           "nvsnapshot"};

// Besides the families of exec and posix_spawn. A plug-in may call any of them.
constexpr std::string_view kStartingFunctions[] = {"system", "popen", "fexecve", "dlopen"};

class DynamicSection : os::LoadedObject {
 public:
  explicit DynamicSection(const link_map& object) : LoadedObject(object), object_(object) {}

  bool needs(std::string_view library) const {
    for (const Elf64_Dyn* entry = object_.l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED && string(entry->d_un.d_val).find(library) != std::string_view::npos)
        return true;
    }
    return false;
  }

  bool is_this_library() const {
    return value(DT_SONAME) != 0 && string(value(DT_SONAME)).starts_with("libnvthreads.so");
  }

  // Whatever an object calls in another has a relocation.
  template <class Visit>
  void for_each_import(Visit visit) const {
    const auto* symbols = at<const Elf64_Sym>(address(DT_SYMTAB));
    for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
      const std::span all(at<const Elf64_Rela>(address(table)), value(size) / sizeof(Elf64_Rela));
      for (const Elf64_Rela& relocation : all.subspan(table == DT_RELA ? value(DT_RELACOUNT) : 0)) {
        const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
        if (symbol.st_shndx == SHN_UNDEF) visit(string(symbol.st_name));
      }
    }
  }

 private:
  std::string_view string(size_t offset) const { return LoadedObject::string(offset); }

  const link_map& object_;
};

// A program that is not position-independent and takes a function's address has a stand-in for it, which
// dlsym finds.
bool is_defined_by_program(const char* name) {
  const Address found = address_of(os::find_symbol(RTLD_DEFAULT, name));
  const std::optional<os::Module> definer = os::module_containing(found);
  if (definer && definer->bias == os::module_containing(address_of(&examine_program))->bias) return false;
  Dl_info info{};
  Elf64_Sym* symbol = nullptr;
  return dladdr1(at(found), &info, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT) == 0 ||
         symbol == nullptr || symbol->st_shndx != SHN_UNDEF;
}

void insist_on_one_copy() {
  const link_map* first = nullptr;
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (object->l_ld == nullptr || !DynamicSection(*object).is_this_library()) continue;
    if (first != nullptr) {
      os::fatal("two copies of the library are loaded, ", first->l_name, " and ", object->l_name,
                ": link the program again, with the newer one");
    }
    first = object;
  }
}

}  // namespace

bool is_linked_with_library(const link_map& object) {
  return object.l_ld != nullptr && DynamicSection(object).needs("libnvthreads");
}

bool may_start_programs() {
  bool found = false;
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    if (object->l_ld == nullptr || object->l_ld == _DYNAMIC) continue;
    DynamicSection(*object).for_each_import([&](std::string_view function) {
      found |= function.starts_with("exec") || function.starts_with("posix_spawn") ||
               std::ranges::count(kStartingFunctions, function) != 0;
    });
  }
  return found;
}

bool is_openmp(std::string_view path) {
  const auto is_named = [&](std::string_view name) { return path.find(name) != std::string_view::npos; };
  return is_named("/libgomp") || is_named("/libomp") || is_named("/libiomp");
}

// Python's wheels add a hash to the name.
bool is_tbb(std::string_view path) {
  return path.find("/libtbb.") != std::string_view::npos || path.find("/libtbb-") != std::string_view::npos;
}

Program examine_program() {
  insist_on_one_copy();
  Program program{};
  bool ours_seen = false;
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    const std::string_view name = object->l_name;
    ours_seen |= object->l_ld == _DYNAMIC;
    if (!ours_seen && name.ends_with("/libc.so.6")) {
      os::fatal(
          "the library was loaded after the C library, so it sees no locks: link the program itself with "
          "-lnvthreads, or use LD_PRELOAD");
    }
    program.uses_tbb |= is_tbb(name);
    program.is_linked |= is_linked_with_library(*object);
    if (object->l_ld != nullptr && (object == _r_debug.r_map || is_linked_with_library(*object))) {
      DynamicSection(*object).for_each_import([&](std::string_view function) {
        program.uses_api |= std::ranges::count(kStoreFunctions, function) != 0;
        program.pins_memory |= std::ranges::count(kPinningFunctions, function) != 0;
        for (Feature* feature : features()) feature->see_import(function, program);
      });
    }
  }
  program.has_other_allocator = is_defined_by_program("malloc") || !is_from_c_library("malloc");
  program.has_sanitizer = &__asan_init != nullptr || &__tsan_init != nullptr || &__msan_init != nullptr ||
                          &__lsan_init != nullptr;
  return program;
}

}  // namespace nv::runtime
