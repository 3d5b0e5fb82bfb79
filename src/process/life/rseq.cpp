#include "process/life/rseq.h"

#include <linux/rseq.h>

#include "os/loading/loaded_object.h"
#include "os/state.h"
#include "os/syscall.h"
#include "process/calls/calls.h"

namespace nv::process {
namespace {

struct Rseq {
  long area;
  long size;
  long signature;
};

constexpr long kSmallestRseq = 32;

NV_THREAD_STATE(Rseq, registered_rseq, /*fork=*/os::kKept, /*resume=*/os::kKept);

void change_rseq(int flags) {
  const auto [area, size, signature] = registered_rseq;
  if (area != 0) os::sys(SYS_rseq, area, size, flags, signature);
}

}  // namespace

// __rseq_size is the size of the fields that the kernel has, and releases of glibc round it up in different
// ways. Only the right size unregisters the area, and a wrong one changes nothing.
void find_rseq() {
  registered_rseq = {};
  const auto* offset = static_cast<const ptrdiff_t*>(os::find_in_glibc("__rseq_offset"));
  const auto* used = static_cast<const unsigned*>(os::find_in_glibc("__rseq_size"));
  if (offset == nullptr || used == nullptr || *used == 0) return;
  const long area = os::to_word(__builtin_thread_pointer()) + *offset;
  for (long size = std::max<long>(*used, kSmallestRseq); size <= static_cast<long>(kPageSize); ++size) {
    const long result = os::sys(SYS_rseq, area, size, RSEQ_FLAG_UNREGISTER, arch::kRseqSignature);
    if (result == -EINVAL) continue;
    if (result == 0) registered_rseq = {area, size, arch::kRseqSignature};
    break;
  }
  register_rseq();
}

void forget_rseq() { registered_rseq = {}; }

void register_rseq() { change_rseq(0); }

void unregister_rseq() { change_rseq(RSEQ_FLAG_UNREGISTER); }

ByteRange rseq_area() { return ByteRange::sized(registered_rseq.area, registered_rseq.size); }

long on_rseq(Call& call) {
  const long result = call_directly(call);
  if (result == 0)
    registered_rseq = (call[2] & RSEQ_FLAG_UNREGISTER) != 0 ? Rseq{} : Rseq{call[0], call[1], call[3]};
  return result;
}

}  // namespace nv::process
