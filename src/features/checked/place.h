// What the calling thread's metadata says of an address. It takes no lock, so a signal handler may ask.
#pragma once

#include "os/text.h"
#include "store/extents.h"

namespace nv::checked {

struct Place {
  // Elsewhere is volatile memory, a segment that is not there, or a domain, whose blocks have no exact sizes.
  enum Kind : uint8_t { kElsewhere, kMetadata, kFree, kLive } kind = kElsewhere;
  store::SegmentId segment = 0;
  ByteRange block;
  ByteRange object;  // In a live block.
};

Place place_of(Address address);

// Adds what the object is called, and which segment it is in. With 0 for `object`, names the segment alone.
void name_object(store::SegmentId segment, Address object, bool on_flusher, os::Text& text);

}  // namespace nv::checked
