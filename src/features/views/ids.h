// How views and domains are numbered, and where the volatile domains lie.
#pragma once

#include "os/memory.h"
#include "os/state.h"

namespace nv::views {

using ViewId = uint16_t;
using DomainId = uint16_t;
using Privileges = uint8_t;

constexpr Privileges kRead = 1;
constexpr Privileges kWrite = 2;
constexpr Privileges kExecute = 4;
constexpr Privileges kAllocate = 8;
constexpr Privileges kAllPrivileges = 15;
constexpr Privileges kJoined = 16;
constexpr Privileges kEverything = kJoined | kAllPrivileges;
// What a view has on its stacks and its heap.
constexpr Privileges kOwnership = kJoined | kRead | kWrite | kAllocate;

constexpr ViewId kMainView = 0;
constexpr ViewId kMaxViews = 4096;

constexpr DomainId kMainDomain = 0;
constexpr DomainId kFirstPersistent = 4096;
constexpr DomainId kMaxPersistent = 256;
constexpr DomainId kMaxDomains = kFirstPersistent + kMaxPersistent;
constexpr DomainId kNoDomain = kMaxDomains;

// Far from where the kernel puts anything, and from the zones of os/memory.h.
constexpr ByteRange kDomainZone{8 * kTiB, 41 * kTiB};
// A volatile domain has all of its addresses from the start, since a sealed thread can map no more.
constexpr size_t kSlotSize = 8 * kGiB;
constexpr Address kFirstSlot = kDomainZone.end - (kFirstPersistent - 1) * kSlotSize;

constexpr ByteRange slot_of(DomainId domain) {
  return domain == kMainDomain ? ByteRange{kDomainZone.begin, kFirstSlot}
                               : ByteRange::sized(kFirstSlot + (domain - 1) * kSlotSize, kSlotSize);
}

// For an address in the zone.
constexpr DomainId slot_at(Address address) {
  return address < kFirstSlot ? kMainDomain : static_cast<DomainId>(1 + (address - kFirstSlot) / kSlotSize);
}

}  // namespace nv::views
