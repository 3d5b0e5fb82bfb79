#include "process/life/backtrace.h"

#include <dlfcn.h>
#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include <atomic>

#include "arch/registers.h"
#include "os/loading/loader.h"
#include "os/loading/symbols.h"
#include "os/range.h"
#include "os/state.h"
#include "os/text.h"
#include "process/stores/stub_pages.h"

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];  // NOLINT: the linker's names

namespace nv::process {
namespace {

constexpr int kMaxFrames = 48;

NV_SHARED_STATE(std::atomic<void*>, unwinder, /*fork=*/os::kKept, /*resume=*/os::kKept);

template <class Function>
bool load(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(
      os::find_symbol(library, os::Text::of(arch::kUnwinderPrefix, name).c_str()));
  return function != nullptr;
}

bool is_own_code(Address address) {
  return ByteRange{address_of(__ehdr_start), address_of(__etext)}.contains(address) ||
         store_stub_containing(address) != nullptr;
}

}  // namespace

void* load_unwinder() {
  if (unwinder == nullptr) unwinder = os::load_library("libunwind.so.8");
  return unwinder;
}

void print_backtrace(const ucontext_t& context, bool skips_runtime) {
  void* library = load_unwinder();
  decltype(&unw_init_local2) start = nullptr;
  decltype(&unw_step) step = nullptr;
  decltype(&unw_get_reg) read_register = nullptr;
  decltype(&unw_get_proc_name) function_name = nullptr;
  if (library == nullptr || !load(library, "init_local2", start) || !load(library, "step", step) ||
      !load(library, "get_reg", read_register) || !load(library, "get_proc_name", function_name)) {
    return;
  }
  unw_context_t registers{};
  registers.uc_mcontext = context.uc_mcontext;
  const bool was_bad_call = arch::return_from_bad_call(registers);
  if (was_bad_call) os::warn("  #0 ", os::Hex{arch::program_counter(context)});
  unw_cursor_t cursor;
  if (start(&cursor, &registers, was_bad_call ? 0 : UNW_INIT_SIGNAL_FRAME) != 0) return;
  for (int frame = was_bad_call ? 1 : 0; frame < kMaxFrames; ++frame) {
    unw_word_t address = 0;
    read_register(&cursor, UNW_REG_IP, &address);
    // A store's stub has no unwind table, and stands for its site.
    if (const arch::StoreStub* stub = store_stub_containing(address)) {
      unw_word_t stack = 0;
      read_register(&cursor, UNW_REG_SP, &stack);
      ucontext_t at_site = arch::context_with_stack(stack);
      arch::leave_store_stub(*stub, at_site);
      registers.uc_mcontext = at_site.uc_mcontext;
      address = arch::program_counter(at_site);
      if (start(&cursor, &registers, UNW_INIT_SIGNAL_FRAME) != 0) return;
    }
    os::Text line = os::Text::of("  #", frame, " ", os::Hex{address});
    char name[256];
    Dl_info object{};
    const bool is_in_object = dladdr(at(address), &object) != 0;
    // Of the runtime's own frames on top, only the one that the program has called says anything.
    unw_cursor_t caller = cursor;
    if (unw_word_t next = 0; frame == 0 && skips_runtime && step(&caller) > 0 &&
                             read_register(&caller, UNW_REG_IP, &next) == 0 && is_own_code(next)) {
      cursor = caller;
      --frame;
      continue;
    }
    // libunwind finds symbols by the process's mappings, which patching splits. A call may end its function.
    const size_t back = frame != 0 ? 1 : 0;
    if (const os::CodePlace place = os::locate_code(address - back); place.offset) {
      line.add(" ", place.function, "+", os::Hex{*place.offset + back});
    } else if (unw_word_t offset = 0; function_name(&cursor, name, sizeof name, &offset) == 0) {
      line.add(" ", &name[0], "+", os::Hex{offset});
    } else if (is_in_object && object.dli_sname != nullptr) {
      line.add(" ", object.dli_sname, "+", os::Hex{address - address_of(object.dli_saddr)});
    }
    if (is_in_object) {
      line.add(" (", object.dli_fname, "+", os::Hex{address - address_of(object.dli_fbase)}, ")");
    }
    os::print_line(line);
    // Without unwind tables, it would guess, and read what the thread may not.
    if (!is_in_object || step(&cursor) <= 0) break;
  }
}

}  // namespace nv::process
