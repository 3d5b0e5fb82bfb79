// What an epoll set holds, as the kernel lists it under /proc.
#pragma once

#include "os/memory.h"

namespace nv::os {

struct EpollMember {
  int descriptor;
  uint32_t events;
  uint64_t data;
  uint64_t inode;  // 0 if it is not known.

  // Its number may have been closed, or given to something else.
  bool is_current() const;
};

// Adds them to the array.
void list_epoll_set(int set, Array<EpollMember>& members);

}  // namespace nv::os
