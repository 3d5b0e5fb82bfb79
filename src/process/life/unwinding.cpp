#include "process/life/unwinding.h"

#include "os/loading/loaded_object.h"
#include "os/state.h"

namespace nv::process {
namespace {

// How glibc describes a field of its thread descriptor to debuggers.
struct Field {
  uint32_t bits;
  uint32_t count;
  uint32_t offset;
};

constexpr int kCancelled = 1 << 3;
constexpr int kExiting = 1 << 4;

NV_SHARED_STATE(const Field*, cancel_handling, /*fork=*/os::kKept, /*resume=*/os::kKept);

int own_state() {
  return cancel_handling != nullptr
             ? *at<int>(address_of(__builtin_thread_pointer()) + cancel_handling->offset)
             : 0;
}

}  // namespace

void locate_unwinding_state() {
  cancel_handling = static_cast<const Field*>(os::find_in_glibc("_thread_db_pthread_cancelhandling"));
}

Address own_id_field() {
  const auto* field = static_cast<const Field*>(os::find_in_glibc("_thread_db_pthread_tid"));
  return field != nullptr ? address_of(__builtin_thread_pointer()) + field->offset : 0;
}

bool is_unwinding() { return (own_state() & kExiting) != 0; }

bool was_cancelled() { return (own_state() & kCancelled) != 0; }

}  // namespace nv::process
