// A descriptor for a short while. Unlike a File, it stays at whichever number the kernel gives it.
#pragma once

#include <fcntl.h>

#include <utility>

#include "os/pinned.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::os {

class Opened : Pinned {
 public:
  explicit Opened(long result) : result_(result) {}
  Opened(const Text& path, int flags, int mode = 0)
      : result_(sys_retrying(SYS_open, path.c_str(), flags | O_CLOEXEC, mode)) {}
  ~Opened() {
    if (is_open()) sys(SYS_close, result_);
  }

  bool is_open() const { return !failed(result_); }
  // If it is not open, the error.
  int number() const { return static_cast<int>(result_); }
  long release() { return std::exchange(result_, -EBADF); }

  template <class... Arguments>
  long call(long number, Arguments... arguments) const {
    return is_open() ? sys_retrying(number, result_, arguments...) : result_;
  }

 private:
  long result_;
};

}  // namespace nv::os
