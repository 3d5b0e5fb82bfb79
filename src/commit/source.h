// Showing a state of a store without being its writer.
//
// The working copy is then loaded from a source. There is no log, no flusher and no last commit.
#pragma once

#include "commit/commit.h"

namespace nv::commit {

class Source {
 public:
  virtual const store::Directory& directory() const = 0;
  // Makes the working copy's file, from that offset, hold the place's pages. They are verified first. The
  // place lies in one area or extent. Any thread of the program may call this, in a fault too.
  virtual bool load(ByteRange place, size_t offset, store::Error& error) = 0;

  // The largest that the areas have been.
  store::AreaSizes sizes{};

 protected:
  ~Source() = default;
};

struct Sourcing {
  Source* source = nullptr;
  const char* why_read_only = nullptr;  // A setting. A forked child keeps it.
};
NV_EXTERN Sourcing sourcing;

// Whether the attached store is the program's own.
inline bool has_log() { return has_store() && sourcing.source == nullptr; }
// Of the store that is open, or of the source.
const store::Directory& store_directory();

// In place of open_store() and attach_store(). Nothing may have been allocated.
bool attach_source(Source& source, store::Error& error);

// These follow a source that has moved to another state, while the world is stopped. They need no view. Call
// the first for each place that may have changed, in order. What has not been loaded stays so.
void reload(ByteRange place);
// Returns true if the areas have outgrown their layout. Each thread that has a view must then call
// finish_view() before it goes on.
bool finish_reloading();

// These need no scope.
inline bool only_reads() { return sourcing.why_read_only != nullptr; }
// Adds the reason why the program may not write.
os::Text& explain_read_only(os::Text& text);
// Returns only_reads(). If so, it tells the user that this change is refused.
bool refuses_change(const char* what);

}  // namespace nv::commit
