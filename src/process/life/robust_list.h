// The robust mutexes that the calling thread holds, as the C library lists them for the kernel.
#pragma once

#include <linux/futex.h>

#include "os/syscall.h"
#include "process/user_memory.h"

namespace nv::process {

// Calls visit(the address of the mutex's futex word, which is where the mutex starts).
template <class Visit>
void for_each_robust_mutex(Visit visit) {
  // The lowest bit of a link marks a mutex that inherits priority.
  constexpr long kAddressBits = ~1L;
  long head_address = 0;
  size_t size = 0;
  robust_list_head head{};
  os::sys(SYS_get_robust_list, 0, &head_address, &size);
  if (head_address == 0 || !read_user(head, head_address)) return;
  long link = os::to_word(head.list.next);
  for (int count = 0; count < ROBUST_LIST_LIMIT && (link & kAddressBits) != head_address; ++count) {
    const long entry = link & kAddressBits;
    if (!read_user(link, entry)) return;
    visit(static_cast<Address>(entry + head.futex_offset));
  }
}

}  // namespace nv::process
