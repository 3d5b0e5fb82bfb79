#include "store/holds/restore.h"

#include "os/boxed.h"
#include "store/checksum.h"
#include "store/holds/snapshots.h"

namespace nv::store {
namespace {

// Writes to a store's log what makes it the same as a snapshot, one group of pages at a time.
class Rewriter {
 public:
  Rewriter(Store& store, const Snapshot& wanted) : store_(store), wanted_(wanted) {}

  bool rewrite(PageRuns& pages, Error& error) {
    Address done = kBase;
    for (const PageRun& run : pages.sorted()) {
      ByteRange left{std::max(done, align_down(run.range().begin, kGroupSize)),
                     align_up(run.range().end, kGroupSize)};
      for (done = left.end; !left.empty(); left.begin += kGroupSize) {
        left.begin =
            align_down(std::min(wanted_.next_data(left), store_.image().next_data(left)), kGroupSize);
        if (left.empty()) break;
        if (!rewrite_group(page_of(left.begin), error)) return false;
      }
    }
    flush();
    return true;
  }

  // Once it is committed, the store cannot be opened without room for the pages that holds may need.
  bool has_room(Error& error) const {
    return std::ranges::all_of(store_.mirrors().all(), [&](const Mirror& mirror) {
      const size_t needed = overwritten_ * (kPageSize + sizeof(KeptEntry)) + kLogSegmentSize;
      return !mirror.is_in_step() || mirror.directory.free_space() >= needed ||
             error.set(ENOSPC, mirror.directory.path(), " has no room for the ", needed,
                       " bytes that keep its present state");
    });
  }

 private:
  static constexpr size_t kGroupSize = kDiscardPages * kPageSize;
  using Group = std::array<Page, kDiscardPages>;

  // A damaged page cannot be written to, but it can be discarded.
  bool rewrite_group(PageIndex first, Error& error) {
    std::array<uint64_t, kDiscardPages> sums;
    std::array<bool, kDiscardPages> intact;
    if (!wanted_.read(first, theirs_, sums, intact, error)) return false;
    const bool is_sound = store_.image().read_verified(first, ours_, error);
    if (is_sound && ours_ == theirs_) return true;
    const bool is_blank = os::is_zero(&theirs_, sizeof theirs_);
    if (is_blank || !is_sound) {
      for (const Page& page : ours_) overwritten_ += os::is_zero(&page, kPageSize) ? 0 : 1;
      *reinterpret_cast<Change*>(room()) = {first, sizeof(Change), ChangeKind::kDiscard, kDiscardPages};
      used_ += sizeof(Change);
      ours_ = {};
    }
    for (size_t i = 0; i < kDiscardPages; ++i) rewrite_page(first + i, ours_[i], theirs_[i]);
    return is_blank || store_.directory().check(store_.image().reserve(first, kDiscardPages), "extend",
                                                kAreas[area_of(address_of_page(first))].file, error);
  }

  void rewrite_page(PageIndex index, const Page& ours, const Page& theirs) {
    ByteMasks masks{};
    uint64_t lines = 0;
    for (size_t word = 0; word < ours.size(); ++word) {
      if (ours[word] == theirs[word]) continue;
      masks[word / kWordsPerLine] |= uint64_t{0xff} << word % kWordsPerLine * sizeof(uint64_t);
      lines |= uint64_t{1} << word / kWordsPerLine;
    }
    if (lines == 0) return;
    overwritten_ += os::is_zero(&ours, kPageSize) ? 0 : 1;
    std::byte* output = room();
    used_ += encode_write(output, index, theirs, lines, masks).size;
  }

  std::byte* room() {
    if (changes_.size() - used_ < kMaxChangeSize) flush();
    return &changes_[used_];
  }

  // The log remembers a failure until it is synced.
  void flush() {
    const std::span<const std::byte> changes(changes_.data(), std::exchange(used_, 0));
    const os::Locked locked(store_.log());
    store_.log().append(RecordKind::kChanges, {}, {changes, checksum(changes), Reach::kDescriptor});
  }

  Store& store_;
  const Snapshot& wanted_;
  Group ours_;
  Group theirs_;
  alignas(Change) std::array<std::byte, 64 * kKiB> changes_;
  size_t used_ = 0;
  size_t overwritten_ = 0;  // Pages that were not zeros.
};

// Until it is committed, nothing has changed.
bool write_draft(Store& store, const Snapshot& wanted, PageRuns& pages, Error& error) {
  const os::Boxed<std::optional<Rewriter>> boxed;
  Rewriter& rewriter = boxed->emplace(store, wanted);
  pages.add_between(store.directory().superblock().area_sizes, wanted.area_sizes());
  if (store.start_draft(error) && rewriter.rewrite(pages, error) &&
      store.directory().check(store.log().sync(), "write", FileId::kLog, error) && rewriter.has_room(error))
    return true;
  store.drop_draft();
  return false;
}

}  // namespace

bool overwrite(Store& store, const Snapshot& wanted, PageRuns& pages, Error& error) {
  return write_draft(store, wanted, pages, error) &&
         store.commit_draft(wanted.directory().superblock(), wanted.area_sizes(), error);
}

bool restore_snapshot(Store& store, const char* name, const char* left_as, Error& error) {
  const Place place = store.place();
  const char* lead = store.mirrors().lead().directory.path().c_str();
  const os::Boxed<Snapshot> wanted;
  PageRuns pages;
  {
    const os::Boxed<Snapshot> present;
    if (!wanted->hold(lead, {name}, error) || !present->hold(lead, {}, error)) return false;
    wanted->add_differences(*present, pages);
  }
  if (!take_snapshot(place, left_as, error)) return false;
  if (write_draft(store, *wanted, pages, error))
    return store.commit_draft(wanted->directory().superblock(), wanted->area_sizes(), error);
  Error later;
  remove_snapshot(place, left_as, later);
  return false;
}

}  // namespace nv::store
