// What the archive that is linked into a checked program calls; see checked/linked/library.h.
#include "features/checked/checked.h"

#include "features/checked/linked/library.h"
#include "runtime/runtime.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

#define OWN_FRAME (*static_cast<const checked::Frame*>(__builtin_frame_address(0)))

void nvchecked_start() {
  runtime::start();
  if (checked::is_used) return;
  os::fatal(
      "a checked library cannot be loaded into an unchecked program: link that with nvthreads-checked too");
}

// The barriers keep the frames alive.
void nvchecked_access(Address address, size_t size, bool writes, size_t whole) {
  checked::check({ByteRange::sized(address, size), whole, writes}, OWN_FRAME);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void nvchecked_freeing(const void* object, const void* caller) {
  checked::check_free(address_of(object), address_of(caller), OWN_FRAME);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}
