// The arguments that this process was started with.
#pragma once

#include <span>

#include "features/resume/undo/aside.h"
#include "os/memory.h"

namespace nv::resume {

class CommandLine {
 public:
  CommandLine() {
    const Opened file(os::Text::of("/proc/self/cmdline"), O_RDONLY);
    size_t size = 0;
    for (long count = 0; (count = file.call(SYS_read, &bytes_[size], bytes_.size() - size)) > 0;)
      size += count;
    for (std::string_view rest(bytes_.begin(), size); !rest.empty();)
      pointers_.push_back(os::take_until(rest, '\0').data());
    pointers_.push_back(nullptr);
  }

  // A null pointer follows them.
  std::span<const char* const> arguments() const { return {pointers_.begin(), pointers_.size() - 1}; }

 private:
  os::ScopedArray<char> bytes_{8 * kMiB};
  os::ScopedArray<const char*> pointers_;
};

}  // namespace nv::resume
