// How the layer above gets to see each changed page before it is logged. It objects by ending the program.
#pragma once

#include "commit/commit.h"
#include "store/extents.h"
#include "store/log/change.h"

namespace nv::commit {

// The heap, or a segment at the addresses by which the validator is shown it.
struct Placement {
  store::SegmentId segment = 0;
  ByteRange range;
  size_t metadata_size = 0;
};

// With shared pages: the chunk that is being logged, and the metadata, as of the snapshot.
class Frozen {
 public:
  // Within a page. Returns false for what the snapshot does not have.
  virtual bool read(Address address, void* to, size_t size) = 0;

 protected:
  ~Frozen() = default;
};

class Validator {
 public:
  // With private pages, by the thread that wrote: each page in its view, and then the end of the round.
  virtual void inspect(const Placement& placement, const store::Page& page, const store::Page& twin,
                       uint64_t lines, const store::ByteMasks& masks) = 0;
  virtual void finish() = 0;
  // The thread has dropped its changes.
  virtual void forget() = 0;
  // The same for nvwrite(), before the bytes are written.
  virtual void inspect_write(const Placement& placement, ByteRange range, const std::byte* bytes) = 0;

  // With tracked pages, where other threads change the same pages meanwhile. Before a store: the object that
  // it goes to. The second uses no vector register, and gives an empty range instead of objecting.
  virtual ByteRange inspect_store(const Placement& placement, ByteRange range) = 0;
  ByteRange (*find_object)(const Placement& placement, Address address) = nullptr;
  // For a page that was open. It objects only if is_own() says that the thread alone has had to do with it.
  virtual void inspect_open(const Placement& placement, const store::Page& page, const store::Page& twin,
                            uint64_t lines, const store::ByteMasks& masks, bool (*is_own)()) = 0;
  // By the thread that wrote, before a line with noted bytes is logged. Null unless changes are watched.
  void (*show_noted)(const Placement& placement, ByteRange line, const std::byte* before) = nullptr;

  // With shared pages, on the flusher.
  virtual void inspect_frozen(const Placement& placement, Address address, const store::Page& page,
                              Frozen& frozen) = 0;
  // While the world is stopped: what else that will read for this chunk, if anything. All chunks of the heap
  // that need any need the same one range.
  virtual std::array<ByteRange, 2> metadata_on(const Placement& placement, Address chunk) = 0;

 protected:
  ~Validator() = default;
};

// Null if there is none. Set it before a store is attached.
NV_EXTERN Validator* validator;

inline bool are_changes_watched() { return validator != nullptr && validator->show_noted != nullptr; }

// These do nothing unless the policy logs releases, and are for a block that is being freed.
// Takes back what the thread has written to the range since it last published.
inline void drop_changes(ByteRange range) {
  if (page_policy->logs_releases) page_policy->drop_changes(range);
}
// Zeroes each word that it has changed instead, since taking a change back would bring back the secret that
// it overwrote. Returns whether that leaves anything to publish.
inline bool zero_changes(ByteRange range) {
  return page_policy->logs_releases && page_policy->zero_changes(range);
}
// Publishes the thread's changes without ending its region.
void publish_zeroed();

// Whether the program has protected part of the heap itself, or the like; see allow_raw_use().
inline bool has_raw_ranges() { return page_policy->has_raw_ranges(); }

}  // namespace nv::commit
