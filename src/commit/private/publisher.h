// Turning one thread's changes into records, and merging them into the working copy.
//
// A record is appended and merged under one hold of the log's lock, so the working copy always equals the
// log's replay.
#pragma once

#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "store/log/change.h"

namespace nv::commit {

class Publisher {
 public:
  // `open` is the page whose twin follows the change, or null. It must stay in place until the next flush.
  void add(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks, OpenPage* open);
  // The same, but the change joins the others only at add_late(), so that all such are merged together and
  // last.
  void put_off(const Page& page, uint64_t lines, const store::ByteMasks& masks, OpenPage& open);
  void add_late();
  // For bytes within a page that is loaded, and not open.
  void write_through(Address address, std::span<const std::byte> bytes);
  void flush(Key key, Then then);
  // After a flush: leaves none of the bytes behind.
  void release_buffers() { changes_.release(), late_changes_.release(); }

  bool has_changes() const { return !changes_.empty(); }

 private:
  void prepare(PageIndex index, uint64_t lines, const store::ByteMasks& masks, OpenPage* open);
  void merge(const store::Change& change, OpenPage* open);
  void merge_all();

  os::Array<std::byte> changes_;
  os::Array<OpenPage*> owners_;
  os::Array<std::byte> late_changes_;
  os::Array<OpenPage*> late_owners_;
};

NV_EXTERN Publisher publisher;

}  // namespace nv::commit
