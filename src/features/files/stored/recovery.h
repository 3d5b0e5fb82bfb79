// Writing back the files of a store that no program is using. The command links this too.
#pragma once

#include "store/store.h"

namespace nv::files {

class Listener {
 public:
  virtual void wrote(const char* path, bool was_extracted) = 0;

 protected:
  ~Listener() = default;
};

struct Recovery {
  // If it is not null, the store's copies go to this directory instead, and are given up.
  const char* extract_to = nullptr;
  // Nobody will ask whether the last run crashed, so a store that has nothing else can be emptied.
  bool may_empty = false;
  // For a program that has a file mapped to go. Empty if the caller is that program.
  std::optional<Duration> wait;
  os::Tap* tap = nullptr;
  Listener* listener = nullptr;
};

// The store must be open, and not started. A file that is refused does not keep the others from being
// written; the error is about the first.
bool write_files_back(store::Store& store, const Recovery& recovery, store::Error& error);

}  // namespace nv::files
