#include "process/life/unwinding.h"

#include <linux/futex.h>

#include "os/loaded_object.h"
#include "os/syscall.h"
#include "process/user_memory.h"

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

constinit const Field* cancel_handling = nullptr;

int own_state() {
  return cancel_handling != nullptr
             ? *at<int>(address_of(__builtin_thread_pointer()) + cancel_handling->offset)
             : 0;
}

}  // namespace

void locate_unwinding_state() {
  cancel_handling = static_cast<const Field*>(os::find_in_glibc("_thread_db_pthread_cancelhandling"));
}

bool is_unwinding() { return (own_state() & kExiting) != 0; }

bool was_cancelled() { return (own_state() & kCancelled) != 0; }

bool holds_robust_mutex() {
  long address = 0;
  size_t size = 0;
  robust_list_head head{};
  os::sys(SYS_get_robust_list, 0, &address, &size);
  return address != 0 && read_user(head, address) && (os::to_word(head.list.next) & ~1L) != address;
}

}  // namespace nv::process
