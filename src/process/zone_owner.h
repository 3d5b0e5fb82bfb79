// What this layer asks of the one above, which maps and protects the memory that is_in_zone() knows.
#pragma once

#include <atomic>

#include "os/memory.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::process {

enum class Access : uint8_t { kRead, kWrite };

// Serves the accesses to one zone. It is called as an Observer is.
class AccessServer {
 public:
  // Returns whether the access can now be tried again.
  virtual bool fault(Address address, Access access) = 0;
  // If it cannot: what to tell the user, if anything.
  virtual void explain(Address /*address*/, Access /*access*/, os::Text& /*line*/) {}
  // The kernel is about to use these buffers, and would answer EFAULT where the program would fault.
  virtual void begin_buffers() {}
  virtual void open_buffer(ByteRange range, Access access) = 0;

 protected:
  ~AccessServer() = default;
};

// That of os::kPersistentZone.
class ZoneOwner : public AccessServer {
 public:
  // Memory in this range is left as it is when the runtime wakes.
  virtual ByteRange owned_range() = 0;
  // The first part of it that is in use and ends after the address.
  virtual ByteRange next_used_range(Address from) = 0;
  // Where the calling thread is to lock or advise a part of it. This may be called from any handler.
  virtual ByteRange place_for_advice(ByteRange range) = 0;
  // How much memory the kernel has given it.
  virtual size_t touched_bytes() = 0;

  // As fault(), for SIGBUS, which a mapping of a file gives when its disk is full or fails.
  virtual bool bus_error(Address address) = 0;
  // The kernel may follow pointers that the gate cannot see, during this call.
  virtual void open_everything() = 0;
  // The kernel or the program will do `what` to the memory at any time from now on. An empty range is all of
  // it.
  virtual void give_up_protection(ByteRange range, const char* what) = 0;
  // The kernel is about to wait on or wake a word of that memory, or even to change it.
  virtual void futex_used(Address word, Access access) = 0;
  // The call is over for which `holds_buffers` was set, in either zone.
  virtual void end_buffers(long result) = 0;

 protected:
  ~ZoneOwner() = default;
};

// The one given to configure().
NV_EXTERN ZoneOwner* zone_owner;
// Null until a layer above claims os::kSegmentZone. There each thread has mappings of its own, which the
// program may not change.
NV_EXTERN std::atomic<AccessServer*> segment_server;

// Leaves an earlier claim in place.
inline void claim_segment_zone(AccessServer& server) {
  if (segment_server == nullptr) segment_server = &server;
}

// For an address that is_in_zone() knows.
inline AccessServer& server_of(Address address) {
  return os::kSegmentZone.contains(address) ? *segment_server : *zone_owner;
}

inline void begin_zone_buffers() {
  if (AccessServer* server = segment_server) server->begin_buffers();
  zone_owner->begin_buffers();
}

}  // namespace nv::process
