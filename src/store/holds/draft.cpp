#include "store/holds/draft.h"

#include "store/checksum.h"
#include "store/holds/snapshot_files.h"
#include "store/log/change.h"

namespace nv::store {

Draft::~Draft() {
  if (store_ != nullptr && !is_sealed_) store_->drop_draft();
}

bool Draft::start(Store& store, Error& error) {
  store_ = &store;
  sizes_ = store.directory().superblock().area_sizes;
  return store.start_draft(error);
}

// The log remembers a failure until it is synced.
void Draft::flush() {
  const std::span<const std::byte> changes(changes_.data(), std::exchange(used_, 0));
  const os::Locked locked(store_->log());
  store_->log().append(RecordKind::kChanges, {}, {changes, checksum(changes), Reach::kDescriptor});
}

std::byte* Draft::room() {
  if (changes_.size() - used_ < kMaxChangeSize) flush();
  return &changes_[used_];
}

void Draft::add_discard(PageIndex first, size_t count) {
  *reinterpret_cast<Change*>(room()) = {first, sizeof(Change), ChangeKind::kDiscard, count};
  used_ += sizeof(Change);
}

void Draft::add_write(PageIndex index, const Page& page, uint64_t lines, const ByteMasks& masks) {
  std::byte* output = room();
  used_ += encode_write(output, index, page, lines, masks).size;
  const size_t area = area_of(address_of_page(index));
  sizes_[area] = std::max(sizes_[area], address_of_page(index + 1) - kAreas[area].range.begin);
}

void Draft::add_differences(PageIndex index, const Page& ours, const Page& theirs) {
  ByteMasks masks{};
  uint64_t lines = 0;
  for (size_t word = 0; word < ours.size(); ++word) {
    if (ours[word] == theirs[word]) continue;
    masks[word / kWordsPerLine] |= uint64_t{0xff} << word % kWordsPerLine * sizeof(uint64_t);
    lines |= uint64_t{1} << word / kWordsPerLine;
  }
  if (lines == 0) return;
  overwritten_ += os::is_zero(&ours, kPageSize) ? 0 : 1;
  add_write(index, theirs, lines, masks);
}

bool Draft::reserve_group(PageIndex first, Error& error) {
  return store_->directory().check(store_->image().reserve(first, kDiscardPages), "extend",
                                   kAreas[area_of(address_of_page(first))].file, error);
}

// A damaged page cannot be written to, but it can be discarded.
bool Draft::copy_group(const Snapshot& source, PageIndex from, PageIndex to, Error& error) {
  std::array<uint64_t, kDiscardPages> sums;
  std::array<bool, kDiscardPages> intact;
  if (!source.read(from, theirs_, sums, intact, error)) return false;
  const bool is_sound = store_->image().read_verified(to, ours_, error);
  if (is_sound && ours_ == theirs_) return true;
  const bool is_blank = os::is_zero(&theirs_, sizeof theirs_);
  if (is_blank || !is_sound) {
    for (const Page& page : ours_) overwritten_ += os::is_zero(&page, kPageSize) ? 0 : 1;
    add_discard(to, kDiscardPages);
    ours_ = {};
  }
  for (size_t i = 0; i < kDiscardPages; ++i) add_differences(to + i, ours_[i], theirs_[i]);
  return is_blank || reserve_group(to, error);
}

// If the page is damaged, recovery could not apply the write.
bool Draft::write(Address address, std::span<const std::byte> bytes, Error& error) {
  Page page{};
  ByteMasks masks{};
  uint64_t lines = 0;
  const size_t begin = address % kPageSize;
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(&page) + begin);
  for (size_t byte = begin; byte < begin + bytes.size(); ++byte) {
    lines |= uint64_t{1} << byte / kLineSize;
    masks[byte / kLineSize] |= uint64_t{1} << byte % kLineSize;
  }
  add_write(page_of(address), page, lines, masks);
  const PageIndex first = page_of(align_down(address, kGroupSize));
  if (written_.contains(first)) return true;
  written_.add(first, kDiscardPages);
  overwritten_ += kDiscardPages;
  return store_->image().read_verified(first, ours_, error) && reserve_group(first, error);
}

bool Draft::discard(ByteRange range, Error& error) {
  for (ByteRange left = range; !left.empty(); left.begin += kGroupSize) {
    left.begin = align_down(store_->image().next_data(left), kGroupSize);
    if (left.empty()) break;
    std::array<uint64_t, kDiscardPages> sums;
    if (!store_->image().read_sums(page_of(left.begin), sums, error)) return false;
    overwritten_ += sums.size() - std::ranges::count(sums, 0);
  }
  add_discard(page_of(range.begin), range.size() / kPageSize);
  return true;
}

// Once it is committed, the store cannot be opened without room for the pages that snapshots may need.
bool Draft::seal(Error& error) {
  const size_t needed = overwritten_ * (kPageSize + sizeof(KeptEntry)) + kLogSegmentSize;
  const auto has_room = [&](const Mirror& mirror) {
    SnapshotFiles snapshots;
    return !mirror.is_in_step() || mirror.directory.free_space() >= needed ||
           (find_snapshots(mirror.directory, snapshots, error) && snapshots.empty()) ||
           error.set(ENOSPC, mirror.directory.path(), " has no room for the ", needed,
                     " bytes that keep its present state");
  };
  flush();
  is_sealed_ = store_->directory().check(store_->log().sync(), "write", FileId::kLog, error) &&
               std::ranges::all_of(store_->mirrors().all(), has_room);
  return is_sealed_;
}

}  // namespace nv::store
