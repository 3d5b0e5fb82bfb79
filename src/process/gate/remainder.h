// A blocking transfer moves less than it was given only if a signal interrupts it. When that signal was one
// that the program never sees, the gate moves the rest.
#pragma once

#include <sys/socket.h>

#include <climits>
#include <span>

#include "process/gate/call.h"

namespace nv::process {

class Remainder {
 public:
  explicit Remainder(Call& call)
      : call_(call) {}  // NOLINT(*.UninitializedObject): clearing parts_ would slow every call

  // Whether the call is such a transfer, and this result leaves some of it undone.
  bool is_left_by(long result);
  // Rewrites the call to move what is left.
  void advance(long moved);
  long total(long result) const { return moved_ == 0 ? result : moved_ + std::max(result, 0L); }

 private:
  bool load_parts();

  Call& call_;
  long moved_ = 0;
  std::span<iovec> left_;
  msghdr message_{};
  iovec parts_[IOV_MAX];
};

}  // namespace nv::process
