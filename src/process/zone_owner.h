// What this layer asks of the one above, which maps and protects the memory that is_in_zone() knows.
#pragma once

#include "os/range.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::process {

enum class Access : uint8_t { kRead, kWrite };

// It is called as an Observer is.
class ZoneOwner {
 public:
  // Memory in this range is left as it is when the runtime wakes.
  virtual ByteRange owned_range() = 0;
  // The first part of it that is in use and ends after the address.
  virtual ByteRange next_used_range(Address from) = 0;
  // Where the calling thread is to lock or advise a part of it. This may be called from any handler.
  virtual ByteRange place_for_advice(ByteRange range) = 0;
  // How much memory the kernel has given it.
  virtual size_t touched_bytes() = 0;

  // Returns whether the access can now be tried again.
  virtual bool fault(Address address, Access access) = 0;
  // If it cannot: what to tell the user, if anything.
  virtual void explain(Address address, Access access, os::Text& line) = 0;
  // As fault(), for SIGBUS, which a mapping of a file gives when its disk is full or fails.
  virtual bool bus_error(Address address) = 0;

  // The kernel is about to use these buffers, and would answer EFAULT where the program would fault.
  virtual void begin_buffers() = 0;
  virtual void open_buffer(ByteRange range, Access access) = 0;
  // The kernel may follow pointers that the gate cannot see, during this call.
  virtual void open_everything() = 0;
  // The kernel or the program will do `what` to the memory at any time from now on. An empty range is all of
  // it.
  virtual void give_up_protection(ByteRange range, const char* what) = 0;
  // The kernel is about to wait on or wake a word of that memory.
  virtual void futex_used(Address word) = 0;

 protected:
  ~ZoneOwner() = default;
};

// The one given to configure().
NV_EXTERN ZoneOwner* zone_owner;

}  // namespace nv::process
