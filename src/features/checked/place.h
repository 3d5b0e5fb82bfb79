// What the calling thread's books say of an address. It takes no lock, so a signal handler may ask.
#pragma once

#include "os/text.h"
#include "store/extents.h"

namespace nv::checked {

struct Place {
  // Elsewhere is volatile memory, a vault that is not there, or a domain, whose blocks have no exact sizes.
  enum Kind : uint8_t { kElsewhere, kBooks, kFree, kLive } kind = kElsewhere;
  store::VaultId vault = 0;
  ByteRange block;
  ByteRange object;  // In a live block.
};

Place place_of(Address address);
// The pool that is attached there, or 0.
store::VaultId pool_at(Address address);

// Adds what the object is called, and which vault it is in. With 0 for `object`, names the vault alone.
void name_object(store::VaultId vault, Address object, bool on_keeper, os::Text& text);

}  // namespace nv::checked
