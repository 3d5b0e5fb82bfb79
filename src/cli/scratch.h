// A new directory, which goes with all that it holds.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "os/pinned.h"

namespace nv::cli {

class Scratch : os::Pinned {
 public:
  // Its name begins with the last part of `prefix`. Throws if it cannot be made.
  explicit Scratch(const std::filesystem::path& prefix) {
    std::string pattern = absolute(prefix).string() + ".XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(),
                              "cannot make a directory in " + prefix.parent_path().string());
    }
    path = pattern;
  }
  ~Scratch() {
    std::error_code ignored;
    remove_all(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace nv::cli
