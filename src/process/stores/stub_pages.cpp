#include "process/stores/stub_pages.h"

#include <sys/resource.h>

#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"

extern "C" void* __libc_stack_end;  // NOLINT: glibc's

namespace nv::process {
namespace {

using arch::StoreStub;

constexpr size_t kMostPages = 8192;
constexpr size_t kSlots = kPageSize / sizeof(StoreStub);
constexpr int kIndexBits = 14;
// What a program can take with sbrk before a stub is in its way. malloc goes on with mmap.
constexpr size_t kAmpleBreak = 4 * kGiB;
constexpr size_t kLeastBreak = 256 * kMiB;

struct StubPage {
  Address address;
  std::atomic<uint16_t> filled;  // A bit for each slot.
  uint16_t kept_empty;
  bool is_mapped;
};

struct StubPages {
  size_t count;
  std::array<StubPage, kMostPages> all;
  std::array<std::atomic<uint16_t>, size_t{1} << kIndexBits> index;  // One more than a place in `all`.

  std::span<StubPage> used() { return std::span(all).first(count); }
};
NV_SHARED_STATE(StubPages, stub_pages, /*fork=*/os::kKept, /*resume=*/os::kKept);

uint16_t bit_of_slot(Address address) { return 1 << address % kPageSize / sizeof(StoreStub); }

std::atomic<uint16_t>& index_entry(Address page) {
  for (size_t place = page * 0x9e3779b97f4a7c15 >> (64 - kIndexBits);; ++place) {
    std::atomic<uint16_t>& entry = stub_pages.index[place % stub_pages.index.size()];
    if (const uint16_t found = entry; found == 0 || stub_pages.all[found - 1].address == page) return entry;
  }
}

StubPage* find_page(Address address) {
  const Address page = align_down(address, kPageSize);
  const uint16_t found = index_entry(page);
  return found != 0 && stub_pages.all[found - 1].address == page ? &stub_pages.all[found - 1] : nullptr;
}

StubPage* add_page(Address address) {
  if (StubPage* known = find_page(address); known != nullptr || stub_pages.count == kMostPages) return known;
  StubPage& page = *std::construct_at(&stub_pages.all[stub_pages.count++]);
  page.address = align_down(address, kPageSize);
  index_entry(page.address) = static_cast<uint16_t>(stub_pages.count);
  return &page;
}

Address free_slot_in(const StubPage& page, ByteRange window) {
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const Address address = page.address + slot * sizeof(StoreStub);
    if (((page.filled | page.kept_empty) & bit_of_slot(address)) == 0 && window.contains(address))
      return address;
  }
  return 0;
}

bool is_in_the_way(Address page, bool may_limit_break) {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_STACK, &limit);
  const size_t stack_room = std::clamp<size_t>(limit.rlim_cur, 128 * kMiB, kTiB) + 16 * kMiB;
  const Address break_end = grown_break().end;
  return page < 16 * kMiB || address_of(__libc_stack_end) - page < stack_room ||
         (page >= grown_break().begin && page < break_end + (may_limit_break ? kLeastBreak : kAmpleBreak));
}

// Whatever is not a stub faults when it is run.
Address map_page_for(Address slot, ByteRange window) {
  const Address address = align_down(slot, kPageSize);
  const StubPage* known = find_page(address);
  if (known != nullptr ? known->is_mapped || free_slot_in(*known, window) == 0
                       : stub_pages.count == kMostPages)
    return 0;
  if (!map_code_at(address, kPageSize)) return 0;
  std::array<uint8_t, kPageSize> faults;
  faults.fill(arch::kFaultingByte);
  StubPage& page = *add_page(address);
  page.is_mapped = write_code(address, faults.data(), faults.size());
  return page.is_mapped ? free_slot_in(page, window) : 0;
}

}  // namespace

const StoreStub* store_stub_containing(Address address) {
  const StubPage* page = find_page(address);
  const bool is_filled = page != nullptr && (page->filled & bit_of_slot(address)) != 0;
  return is_filled ? at<const StoreStub>(align_down(address, sizeof(StoreStub))) : nullptr;
}

bool is_among_stubs(Address address) { return find_page(address) != nullptr; }

std::optional<Address> first_stub_page_in(ByteRange range) {
  std::optional<Address> first;
  for (const StubPage& page : stub_pages.used()) {
    if (page.is_mapped && range.contains(page.address))
      first = std::min(page.address, first.value_or(range.end));
  }
  return first;
}

Address find_stub_slot(ByteRange window, bool may_limit_break) {
  constexpr size_t kTries = 16;
  if (window.empty() || window.begin >= kAddressSpaceSize) return 0;
  for (const StubPage& page : stub_pages.used()) {
    const bool may_serve = page.is_mapped && window.overlaps(ByteRange::sized(page.address, kPageSize));
    if (const Address slot = may_serve ? free_slot_in(page, window) : 0) return slot;
  }
  // From the middle of the window downwards, and then from its top, where other sites can reach the page too.
  const size_t step = std::max(window.size() / kTries, kPageSize);
  for (size_t offset = 0; offset < window.size(); offset += step) {
    const size_t distance = (window.size() + window.size() / 2 - offset) % window.size();
    const Address slot =
        align_up(window.begin + (window.size() > kPageSize ? distance : 0), sizeof(StoreStub));
    for (Address next = slot; next < slot + 4 * kPageSize && window.contains(next); next += kPageSize) {
      if (is_in_the_way(next, may_limit_break)) break;
      if (const Address found = map_page_for(next, window)) return found;
    }
  }
  return 0;
}

bool fill_stub_slot(Address slot, const StoreStub& stub) {
  if (!write_code(slot, &stub, sizeof stub)) return false;
  find_page(slot)->filled |= bit_of_slot(slot);
  return true;
}

bool keep_faulting(Address address) {
  const auto is_code = [](const Mapping& entry) {
    return entry.is_mapped() && (entry.protection & PROT_EXEC) != 0;
  };
  const StubPage* known = find_page(address);
  if ((known == nullptr || !known->is_mapped) && any_entry({address, address + 1}, is_code)) return false;
  StubPage* page = add_page(address);
  if (page == nullptr || (page->filled & bit_of_slot(address)) != 0) return false;
  page->kept_empty |= bit_of_slot(address);
  return true;
}

void forget_stub_pages(bool unmaps) {
  if (stub_pages.count == 0) return;
  for (const StubPage& page : stub_pages.used()) {
    if (unmaps && page.is_mapped) os::sys(SYS_munmap, page.address, kPageSize);
  }
  stub_pages.count = 0;
  std::construct_at(&stub_pages.index);
}

}  // namespace nv::process
