#include "features/ordinary/pages.h"

#include "commit/flusher.h"
#include "commit/validator.h"
#include "commit/working_copy.h"
#include "heap/volatile_table.h"
#include "os/touched_pages.h"

namespace nv::ordinary {
namespace {

using store::Page;

constexpr size_t kGroupSize = Group::kPages * kPageSize;

using Sums = heap::VolatileTable<uint64_t, kSumTable>;
NV_SHARED_STATE(Sums, stored_sums, /*fork=*/os::kKept, /*resume=*/os::kKept);

class Memory final : public commit::Frozen {
  bool read(Address address, void* to, size_t size) override {
    const bool is_mapped = commit::used_part(store::area_of(address)).contains(address);
    if (is_mapped) std::memcpy(to, at(address), size);
    return is_mapped;
  }
};

// Pages of zeros stay untouched, and so take no memory.
bool load_area(ByteRange area, store::Error& error) {
  constexpr size_t kAtOnce = 4 * Group::kPages;
  if (area.empty()) return true;
  if (!commit::extend(area.end) || !stored_sums.reserve(store::page_of(area.end) + kAtOnce))
    return error.set(ENOMEM, "the store ", commit::store_path(), " is too large for this address space");
  const store::MirroredImage& image = commit::the_store->image();
  const os::ScopedArray<Page> pages(kAtOnce);
  for (Address next = area.begin; next < area.end && (next = image.next_data({next, area.end})) < area.end;
       next += kAtOnce * kPageSize) {
    next = align_down(next, kAtOnce * kPageSize);
    const store::PageIndex first = store::page_of(next);
    if (!image.read_verified(first, {pages.begin(), kAtOnce}, error)) return false;
    for (size_t page = 0; page < kAtOnce; ++page) {
      stored_sums[first + page] = store::page_checksum(pages[page]);
      if (stored_sums[first + page] != 0) at<Page>(next)[page] = pages[page];
    }
  }
  return true;
}

}  // namespace

bool load_pages(store::Error& error) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    if (load_area(ByteRange::sized(store::kAreas[area].range.begin, commit::stored_sizes()[area]), error))
      continue;
    commit::explained(error);
    return false;
  }
  return true;
}

void unload_pages() {
  make_room_for_sums();
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = commit::used_part(area);
    process::discard_shared(used);
    std::fill_n(&stored_sums[store::page_of(used.begin)], used.size() / kPageSize, 0);
  }
}

bool for_each_change(bool (*visit)(const Group&)) {
  os::TouchedPages touched;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = commit::used_part(area);
    for (Address address = used.begin; address < used.end; address += kGroupSize) {
      Group group{store::page_of(address), {}};
      std::copy_n(&stored_sums[group.first], Group::kPages, group.sums.before.begin());
      group.sums.find(group.in_memory(),
                      [&](size_t page) { return touched.contains(address + page * kPageSize); });
      if (group.sums.any() && !visit(group)) return false;
    }
  }
  return true;
}

void make_room_for_sums() {
  if (!stored_sums.reserve(store::page_of(commit::used_part(store::kHeapArea).end)))
    os::fatal("there is no memory for the checksums of persistent memory");
}

void accept(const Group& group) { std::ranges::copy(group.sums.now, &stored_sums[group.first]); }

void validate(const Group& group) {
  Memory memory;
  for (size_t page = 0; commit::validator != nullptr && page < Group::kPages; ++page) {
    const Page& bytes = group.in_memory()[page];
    if (group.sums.contains(page)) commit::validator->inspect_frozen({}, address_of(&bytes), bytes, memory);
  }
}

}  // namespace nv::ordinary
