#include "process/gate/stub.h"

#include <sys/mman.h>

#include <cstring>

#include "os/futex.h"
#include "process/gate/call.h"
#include "process/gate/entry.h"
#include "process/gate/site.h"
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr uint8_t kJump = 0xe9;
constexpr uint8_t kTrapsBeforePatch = 4;
// A jump's displacement can have a given second byte at four places in each 64 KiB.
constexpr size_t kAreaSize = 128 * kKiB;
// The rest are for the areas that many sites can share.
constexpr size_t kMostAreasForOverlaps = 48;
// One-byte instructions that fault in user mode: hlt, cli, sti, and port input and output.
constexpr uint8_t kPrivileged[] = {0xf4, 0xfa, 0xfb, 0xec, 0xed, 0xee, 0xef};

struct TrapCount {
  Address site;
  uint8_t traps;
};

constinit bool patching = true;
constinit os::Lock stub_lock;
constinit std::atomic<Address> areas[64];
// Shared, so that a new thread patches a site that is known to be hot at its first trap.
constinit TrapCount trap_counts[1024] = {};
NV_PER_THREAD const Stub* patched[256];
NV_PER_THREAD size_t patched_count = 0;

class Assembler {
 public:
  explicit Assembler(uint8_t* output) : cursor_(output) {}
  void copy(std::span<const uint8_t> values) { cursor_ = std::ranges::copy(values, cursor_).out; }
  void bytes(std::initializer_list<uint8_t> values) { copy({values.begin(), values.end()}); }
  void word(long value) {
    const auto narrow = static_cast<int32_t>(value);
    std::memcpy(cursor_, &narrow, sizeof narrow);
    cursor_ += sizeof narrow;
  }

 private:
  uint8_t* cursor_;
};

void assemble(Stub& stub, Address address) {
  Assembler out(stub.code);
  if (stub.form == Form::kMove) {
    out.copy(stub.replaced);
  } else {
    out.bytes({0x0f, 0x1f, 0x44, 0x00, 0x00});  // nop
  }
  out.bytes({0x4c, 0x8d, 0x1d});  // lea stub(%rip),%r11
  out.word(-12);
  out.bytes({0xff, 0x25});  // jmp *gate(%rip)
  out.word(offsetof(Stub, gate) - NV_STUB_TAIL);
  // The tail: the original instructions, for calls that must trap and for vfork children.
  out.bytes({0x0f, 0x05, static_cast<uint8_t>(stub.form == Form::kCompare32 ? 0x90 : 0x48), 0x3d});
  out.word(stub.operand);
  out.bytes({kJump});
  out.word(static_cast<long>(stub.resume - (address + 31)));
}

bool within_reach(Address area, Address site) {
  return std::max(area, site) - std::min(area, site) < kGiB + kGiB / 2;
}

Address area_near(Address site) {
  for (std::atomic<Address>& area : areas) {
    if (area == 0) area = map_code_near(site, kAreaSize);
    if (area == 0) break;
    if (within_reach(area, site)) return area;
  }
  return 0;
}

// The stubs that a jump can reach by its first byte of displacement alone.
ByteRange window_of(const Stub& stub) {
  int32_t displacement = 0;
  std::memcpy(&displacement, &stub.replaced[1], sizeof displacement);
  const Address lowest = stub.jump() + kJumpSize + (displacement & ~0xff);
  return {align_up(lowest, sizeof stub), lowest + 0x100};
}

bool has_area_for(ByteRange window) {
  if (stub_containing(window.begin) != nullptr) return stub_containing(window.end - 1) != nullptr;
  // There it would be in the heap's way.
  if (window.begin - grown_break().end < 4 * kGiB) return false;
  const auto* last = &areas[kMostAreasForOverlaps];
  auto* unused = std::find(&areas[0], &areas[kMostAreasForOverlaps], Address{0});
  const Address area = align_down(window.begin, kPageSize);
  if (unused == last || !map_code_at(area, kAreaSize)) return false;
  *unused = area;
  return true;
}

// Where the stub may lie. Empty if there is no such place.
ByteRange room_for(const Stub& stub) {
  if (stub.form == Form::kOverlap) return has_area_for(window_of(stub)) ? window_of(stub) : ByteRange{};
  const Address area = area_near(stub.site());
  return ByteRange::sized(area, area != 0 ? kAreaSize : 0);
}

// Finds the stub that another thread made for the site, or makes it.
const Stub* place(Stub stub) {
  const ByteRange room = room_for(stub);
  catch_up_mappings();
  for (Address address = room.begin; address < room.end; address += sizeof stub) {
    const auto second_byte = static_cast<uint8_t>((address - (stub.jump() + kJumpSize)) >> 8);
    if (stub.form != Form::kOverlap && std::ranges::count(kPrivileged, second_byte) == 0) continue;
    assemble(stub, address);
    const Stub* slot = at<const Stub>(address);
    if (std::memcmp(slot, &stub, offsetof(Stub, replaced) + kJumpSize) == 0) return slot;
    if (slot->gate == 0) return write_code(address, &stub, sizeof stub) ? slot : nullptr;
  }
  return nullptr;
}

// The code stays executable throughout, for the runtime's threads in the first process.
bool overwrite(Address address, const uint8_t* bytes) {
  const ByteRange pages = ByteRange::sized(address, kJumpSize).whole_pages();
  if (os::sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  std::memcpy(at(address), bytes, kJumpSize);
  os::sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_EXEC);
  return true;
}

const Stub* stub_jumped_to_from(Address jump) {
  struct [[gnu::packed]] {
    uint8_t opcode;
    int32_t displacement;
  } code{};
  if (!read_user(code, static_cast<long>(jump)) || code.opcode != kJump) return nullptr;
  const Stub* stub = stub_containing(jump + kJumpSize + code.displacement);
  return stub != nullptr && stub->jump() == jump ? stub : nullptr;
}

// Its jump would share bytes with another's, or the site has one already and has only been restarted.
bool is_beside_patch(const Stub& wanted) {
  return std::ranges::any_of(std::span(patched, patched_count), [&](const Stub* stub) {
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
    TrapCount& entry = trap_counts[(first + probe) % std::size(trap_counts)];
    Address holder = 0;
    if (std::atomic_ref(entry.site).compare_exchange_strong(holder, site) || holder == site) return entry;
  }
  return trap_counts[first];
}

const Stub* patch(Address site, long number) {
  if (patched_count == std::size(patched) || !is_private_code({site - kSiteContext, site + kSiteContext})) {
    return nullptr;
  }
  const SiteShape shape = recognise_site(at<const uint8_t>(site), number);
  Stub wanted{{},
              address_of(nv_gate_entry),
              site + kSyscallSize + shape.size_after,
              shape.operand,
              shape.form,
              is_internal_site(site),
              {}};
  if (is_beside_patch(wanted)) return nullptr;
  std::memcpy(wanted.replaced, at(wanted.jump()), kJumpSize);
  // The holder may be waiting for this thread to follow a change of mappings.
  while (!stub_lock.try_lock_for(200us)) catch_up_mappings();
  const Stub* stub = place(wanted);
  stub_lock.unlock();
  if (stub == nullptr) return nullptr;

  uint8_t jump[kJumpSize];
  Assembler out(jump);
  out.bytes({kJump});
  out.word(static_cast<long>(address_of(stub) - (stub->jump() + kJumpSize)));
  if (!overwrite(stub->jump(), jump)) return nullptr;
  patched[patched_count++] = stub;
  count(config::Counter::kPatchedSites);
  return stub;
}

}  // namespace

void enable_patching(bool enabled) { patching = enabled; }

const Stub* note_trap(Address site, long number) {
  if (!patching) return nullptr;
  // Threads race on these counts, which can only make a patch come a little earlier or later.
  TrapCount& entry = trap_count_of(site);
  if (std::atomic_ref(entry.traps).fetch_add(1, std::memory_order_relaxed) != kTrapsBeforePatch)
    return nullptr;
  const Stub* stub = patch(site, number);
  if (stub != nullptr) entry.traps = kTrapsBeforePatch;
  return stub;
}

const Stub* stub_containing(Address address) {
  for (const std::atomic<Address>& area : areas) {
    if (area == 0) break;
    if (address - area < kAreaSize) return at<const Stub>(align_down(address, sizeof(Stub)));
  }
  return nullptr;
}

const Stub* stub_covering(Address compare) {
  const Stub* stub = stub_jumped_to_from(compare - kSyscallSize);
  return stub != nullptr && stub->covers_compare() ? stub : nullptr;
}

void forget_patches() { patched_count = 0; }

void undo_patches() {
  for (const Stub* stub : std::span(patched, std::exchange(patched_count, 0))) {
    const Address jump = stub->jump();
    if (stub_jumped_to_from(jump) != stub) continue;
    if (is_private_code(ByteRange::sized(jump, kJumpSize))) {
      overwrite(jump, stub->replaced);
    } else {
      nv_copy(at(jump), stub->replaced, kJumpSize);
    }
  }
  // The areas stay mapped, in case the program made a patched page read-only where we cannot restore it.
  for (std::atomic<Address>& area : areas) area = 0;
  stub_lock.reset();
}

}  // namespace nv::process
