// What the compilers call where the shadow does not plainly allow an access. In their kernel mode the program
// goes on afterwards, so these "reports" only ask the metadata. They are tail calls, which a backtrace omits.
#include "features/checked/linked/library.h"

using nv::Address;

// Clang's names have "exp", by its flags, because it means another thing by an access of an odd size: it asks
// about the first byte and the last apart, and gives the whole size with each.
// clang-format off
#define ACCESSES(kind, writes) \
  SIZED(kind, 1, writes) SIZED(kind, 2, writes) SIZED(kind, 4, writes) SIZED(kind, 8, writes) SIZED(kind, 16, writes) \
  void __asan_report_##kind##_n_noabort(Address at, size_t n) { nvchecked_access(at, n, writes, n); } \
  void __asan_report_exp_##kind##_n_noabort(Address at, size_t n) { nvchecked_access(at, 1, writes, n); }
#define SIZED(kind, n, writes) \
  void __asan_report_##kind##n##_noabort(Address at) { nvchecked_access(at, n, writes, n); } \
  void __asan_report_exp_##kind##n##_noabort(Address at) { nvchecked_access(at, n, writes, n); }
// clang-format on

extern "C" {
ACCESSES(load, false)
ACCESSES(store, true)

// Stacks and globals have no shadow.
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char* /*module*/) {}
void __asan_after_dynamic_init() {}
}

[[gnu::constructor(101)]] static void announce() { nvchecked_start(); }
