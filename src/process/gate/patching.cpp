#include "process/gate/patching.h"

#include <sys/mman.h>

#include <cstring>

#include "os/futex.h"
#include "process/gate/call.h"
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/self.h"
#include "process/stores/stores.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

using arch::kJumpSize;
using arch::kStubAreaSize;

constexpr uint8_t kTrapsBeforePatch = 4;
// The rest are for the areas that many sites can share.
constexpr size_t kMostAreasForFixedRooms = 48;

struct TrapCount {
  Address site;
  uint8_t traps;
};

struct Stubs {
  bool is_enabled;
  os::Lock lock;
  std::atomic<Address> areas[64];
  // Shared, so that a new thread patches a site that is known to be hot at its first trap.
  TrapCount trap_counts[1024];

  // They stay mapped, in case the program made a patched page read-only where we cannot restore it.
  void forget_areas() {
    for (std::atomic<Address>& area : areas) area = 0;
    lock.reset();
  }
};
NV_SHARED_STATE(Stubs, stubs, /*fork=*/&Stubs::forget_areas, /*resume=*/os::kKept);

// A resumed thread's code has been mapped afresh.
struct OwnPatches {
  const Stub* stubs[256];
  size_t count;
};
NV_THREAD_STATE(OwnPatches, own_patches, /*fork=*/os::kReset, /*resume=*/os::kReset);

Address area_near(Address site) {
  for (std::atomic<Address>& area : stubs.areas) {
    if (area == 0) area = map_code_near(site, kStubAreaSize);
    if (area == 0) break;
    if (arch::is_within_reach(area, site)) return area;
  }
  return 0;
}

bool has_area_for(ByteRange room) {
  if (stub_containing(room.begin) != nullptr) return stub_containing(room.end - 1) != nullptr;
  // There it would be in the heap's way.
  if (room.begin - grown_break().end < 4 * kGiB) return false;
  const auto* last = &stubs.areas[kMostAreasForFixedRooms];
  auto* unused = std::find(&stubs.areas[0], &stubs.areas[kMostAreasForFixedRooms], Address{0});
  const Address area = align_down(room.begin, kPageSize);
  if (unused == last || !map_code_at(area, kStubAreaSize)) return false;
  *unused = area;
  return true;
}

// Where the stub may lie. Empty if there is no such place.
ByteRange room_for(const Stub& stub) {
  if (const std::optional<Address> fixed = arch::fixed_room_of(stub)) {
    const ByteRange room{align_up(*fixed, sizeof stub), *fixed + arch::kFixedRoom};
    return has_area_for(room) ? room : ByteRange{};
  }
  const Address area = area_near(stub.site());
  return ByteRange::sized(area, area != 0 ? kStubAreaSize : 0);
}

// Finds the stub that another thread made for the site, or makes it.
const Stub* place(Stub stub) {
  const ByteRange room = room_for(stub);
  catch_up_mappings();
  for (Address address = room.begin; address < room.end; address += sizeof stub) {
    if (!arch::assemble_stub(stub, address)) continue;
    const Stub* slot = at<const Stub>(address);
    if (*slot == stub) return slot;
    if (slot->gate == 0) return write_code(address, &stub, sizeof stub) ? slot : nullptr;
  }
  return nullptr;
}

const Stub* stub_jumped_to_from(Address jump) {
  arch::Jump code{};
  if (!read_user(code, static_cast<long>(jump))) return nullptr;
  const Stub* stub = stub_containing(arch::target_of(code, jump));
  return stub != nullptr && stub->jump() == jump ? stub : nullptr;
}

// Its jump would share bytes with another's, or the site has one already and has only been restarted.
bool is_beside_patch(const Stub& wanted) {
  return std::ranges::any_of(std::span(own_patches.stubs, own_patches.count), [&](const Stub* stub) {
    const bool overlaps =
        ByteRange::sized(stub->jump(), kJumpSize).overlaps(ByteRange::sized(wanted.jump(), kJumpSize));
    return (overlaps || stub->site() == wanted.site()) && stub_jumped_to_from(stub->jump()) == stub;
  });
}

// No site evicts another, or two that take turns would never be patched. Where it is crowded, they share.
TrapCount& trap_count_of(Address site) {
  constexpr size_t kProbes = 8;
  const size_t first = (site * 0x9e3779b97f4a7c15) >> 54;
  for (size_t probe = 0; probe < kProbes; ++probe) {
    TrapCount& entry = stubs.trap_counts[(first + probe) % std::size(stubs.trap_counts)];
    Address holder = 0;
    if (std::atomic_ref(entry.site).compare_exchange_strong(holder, site) || holder == site) return entry;
  }
  return stubs.trap_counts[first];
}

const Stub* patch(Address site, long number) {
  if (own_patches.count == std::size(own_patches.stubs) ||
      !is_private_code({site - arch::kSiteContext, site + arch::kSiteContext})) {
    return nullptr;
  }
  const Stub wanted = arch::plan_stub(site, number, is_internal_site(site));
  if (is_beside_patch(wanted) || is_in_store_patch(ByteRange::sized(wanted.jump(), kJumpSize)))
    return nullptr;
  // The holder may be waiting for this thread to follow a change of mappings.
  while (!stubs.lock.try_lock_for(200us)) catch_up_mappings();
  const Stub* stub = place(wanted);
  stubs.lock.unlock();
  if (stub == nullptr || !overwrite_code(stub->jump(), arch::make_jump(stub->jump(), address_of(stub))))
    return nullptr;
  own_patches.stubs[own_patches.count++] = stub;
  count(config::Counter::kPatchedSites);
  return stub;
}

}  // namespace

void enable_patching(bool enabled) { stubs.is_enabled = enabled; }

bool is_patching_enabled() { return stubs.is_enabled; }

// The code stays executable throughout, for the runtime's threads in the first process.
bool overwrite_code(Address address, std::span<const uint8_t> bytes) {
  const ByteRange pages = ByteRange::sized(address, bytes.size()).whole_pages();
  if (os::sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  arch::change_code(address, bytes);
  os::sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_EXEC);
  return true;
}

bool is_in_call_patch(ByteRange range) {
  return std::ranges::any_of(std::span(own_patches.stubs, own_patches.count), [&](const Stub* stub) {
    return ByteRange::sized(stub->jump(), kJumpSize).overlaps(range);
  });
}

const Stub* note_trap(Address site, long number) {
  if (!stubs.is_enabled) return nullptr;
  // Threads race on these counts, which can only make a patch come a little earlier or later.
  TrapCount& entry = trap_count_of(site);
  if (std::atomic_ref(entry.traps).fetch_add(1, std::memory_order_relaxed) != kTrapsBeforePatch)
    return nullptr;
  const Stub* stub = patch(site, number);
  if (stub != nullptr) entry.traps = kTrapsBeforePatch;
  return stub;
}

const Stub* stub_containing(Address address) {
  for (const std::atomic<Address>& area : stubs.areas) {
    if (area == 0) break;
    if (address - area < kStubAreaSize) return at<const Stub>(align_down(address, sizeof(Stub)));
  }
  return nullptr;
}

const Stub* stub_covering(Address fault) {
  const Stub* stub = stub_jumped_to_from(arch::patch_around(fault));
  return stub != nullptr && stub->covers_next() ? stub : nullptr;
}

void undo_patches() {
  for (const Stub* stub : std::span(own_patches.stubs, own_patches.count)) {
    const Address jump = stub->jump();
    if (stub_jumped_to_from(jump) != stub) continue;
    if (is_private_code(ByteRange::sized(jump, kJumpSize))) {
      overwrite_code(jump, stub->replaced);
    } else {
      nv_copy(at(jump), stub->replaced.data(), kJumpSize);
    }
  }
}

}  // namespace nv::process
