#include "features/files/sharing/child_writes.h"

#include "arch/pages.h"
#include "commit/disk_space.h"
#include "commit/regions/region_log.h"
#include "commit/working_copy.h"
#include "features/files/sharing/control_block.h"
#include "features/files/unlocked_writes.h"
#include "store/checksum.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

constexpr size_t kChildRecordSize = 96 * kKiB;

void check_file_copy(long result) {
  if (os::failed(result)) os::fatal("cannot copy a mapped file: ", os::Errno{result});
}

// Calls visit(its offset in the segment, its pages) for each chunk that is not a hole.
template <class Visit>
void for_each_chunk(SegmentId segment, bool (*is_wanted)(SegmentId, size_t), Visit visit) {
  const os::ScopedArray<Page> pages(store::kExtentPages);
  const ByteRange all = ByteRange::sized(file_offset_of_segment(segment), store::kLargestSegment);
  for (ByteRange left = all; !(left = working_file->from_next_data(left)).empty();
       left.begin += kExtentSize) {
    left.begin = align_down(left.begin, kExtentSize);
    if (!is_wanted(segment, left.begin - all.begin)) continue;
    check_file_copy(working_file->read_padded(pages.begin(), kExtentSize, left.begin));
    visit(left.begin - all.begin, std::span<const Page>(pages.begin(), pages.size()));
  }
}

bool has_extent(SegmentId segment, size_t offset) { return find_extent(segment, offset) != 0; }
bool lacks_extent(SegmentId segment, size_t offset) { return !has_extent(segment, offset); }

// Needs the log's lock.
void append(store::RecordKind kind, std::span<const store::RegionId> regions,
            std::span<const std::byte> changes) {
  redo_log().append(kind, regions, {changes, store::checksum(changes), store::Reach::kDescriptor});
}

// As log_word(), but with nothing that belongs to a thread.
void log_word_anywhere(Address address, uint64_t word) {
  alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
  const store::Change& change = encode_word(buffer, store::page_of(address), address % kPageSize, word);
  reserve_image(change.page);
  const os::Locked locked(redo_log());
  append(store::RecordKind::kChanges, {}, {buffer, change.size});
}

// Needs the log's lock throughout, so that no merge comes between reading the two copies.
class Region {
 public:
  Region() { changes_.reserve(kChildRecordSize + store::kMaxChangeSize); }

  void add_extent(ExtentIndex extent) {
    const PageIndex first = store::first_page_of(extent);
    const size_t logged = file_offset_of_logged(extent_entry(extent).segment) + extent_entry(extent).offset();
    check_file_copy(working_file->read_padded(now_.begin(), kExtentSize, file_offset_of(first)));
    check_file_copy(working_file->read_padded(then_.begin(), kExtentSize, logged));
    for (PageIndex page = 0; page < store::kExtentPages; ++page) {
      store::ByteMasks masks;
      uint64_t lines = diff_(now_[page], then_[page], masks);
      if (lines != 0) lines = page_policy->leave_out_unlogged(first + page, lines, masks);
      if (lines == 0) continue;
      if (changes_.size() >= kChildRecordSize) flush();
      reserve_image(first + page);
      const store::Change& change =
          store::encode_write(changes_.end(), first + page, now_[page], lines, masks);
      store::apply_write(change, then_[page]);
      changes_.resize(changes_.size() + change.size);
      check_file_copy(working_file->write_at(&then_[page], kPageSize, logged + page * kPageSize));
    }
  }

  void flush() {
    if (changes_.empty()) return;
    os::ScopedArray<store::RegionId> regions;
    hold_borrowers_writes({changes_.begin(), changes_.size()}, regions);
    append(store::RecordKind::kChanges, {regions.begin(), regions.size()},
           {changes_.begin(), changes_.size()});
    changes_.clear();
  }

 private:
  arch::Differ diff_ = arch::differ_for(chosen_simd());
  os::ScopedArray<Page> now_{store::kExtentPages};
  os::ScopedArray<Page> then_{store::kExtentPages};
  os::ScopedArray<std::byte> changes_;
};

}  // namespace

// Reading a hole through a mapping fills it with zeros.
void take_extents_for_data(SegmentId segment, WordLogger log) {
  for_each_chunk(segment, lacks_extent, [&](size_t offset, std::span<const Page> pages) {
    if (!os::is_zero(pages.data(), kExtentSize)) take_extent(segment, offset, log);
  });
}

void remember_logged(SegmentId segment) {
  if (!page_policy->logs_releases) return;
  for_each_chunk(segment, has_extent, [&](size_t offset, std::span<const Page> pages) {
    for (const Page& page : pages) {
      if (!os::is_zero(&page, kPageSize))
        check_file_copy(working_file->write_at(&page, kPageSize, file_offset_of_logged(segment) + offset));
      offset += kPageSize;
    }
  });
}

void forget_logged(SegmentId segment) {
  if (!page_policy->logs_releases) return;
  const os::Locked merging_nothing(redo_log());
  working_file->zero(ByteRange::sized(file_offset_of_logged(segment), store::kLargestSegment));
}

void log_unlogged(std::span<const SegmentId> segments) {
  if (segments.empty()) return;
  for (const SegmentId segment : segments) take_extents_for_data(segment, log_word_anywhere);
  const os::Locked locked(redo_log());
  Region region;
  for (const SegmentId segment : segments) {
    for_each_extent(segment, {0, store::kLargestSegment},
                    [&](ExtentIndex extent, ByteRange /*part*/) { region.add_extent(extent); });
  }
  region.flush();
}

void merge_into_lent(const store::Change& change) {
  Page& working = working_page(change.page);
  store::for_each_word(change, [&](size_t index, uint64_t value, uint64_t mask) {
    const std::atomic_ref word(working[index]);
    word.fetch_xor((word.load() ^ value) & mask);
  });
  merge_into_logged(change);
}

void merge_into_logged(const store::Change& change) {
  const Extent& extent = extent_holding(change.page);
  const size_t offset =
      file_offset_of_logged(extent.segment) + extent.offset() + change.page % store::kExtentPages * kPageSize;
  alignas(store::kLineSize) Page logged;
  check_file_copy(working_file->read_padded(&logged, kPageSize, offset));
  store::apply_write(change, logged);
  check_file_copy(working_file->write_at(&logged, kPageSize, offset));
}

}  // namespace nv::files
