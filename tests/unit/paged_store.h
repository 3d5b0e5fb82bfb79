// A store of a few pages that a test writes directly, and what the test knows them to hold.
#pragma once

#include <filesystem>
#include <memory>
#include <random>
#include <stdexcept>

#include "store/checksum.h"
#include "store/holds/follower.h"
#include "store/holds/restore.h"
#include "store/holds/snapshots.h"

namespace nvtest {

namespace store = nv::store;

// Three groups of the heap, and one of the names.
inline constexpr size_t kTestPages = 4 * store::kDiscardPages;
constexpr store::PageIndex test_page(size_t number) {
  constexpr size_t kInHeap = 3 * store::kDiscardPages;
  return number < kInHeap ? store::page_of(store::kAreas[store::kHeapArea].range.begin) + number
                          : store::page_of(store::kAreas[store::kNameArea].range.begin) + number - kInHeap;
}

using TestPages = std::vector<store::Page>;

inline uint64_t digest_of(const TestPages& pages) { return store::checksum(std::as_bytes(std::span(pages))); }

inline void must(bool succeeds, const store::Error& error) {
  if (!succeeds) throw std::runtime_error(error.message.c_str());
}

// Also makes sure that next_data() and peek_sums() agree with what is read.
inline TestPages pages_of(const store::Snapshot& state) {
  TestPages pages(kTestPages);
  store::Error error;
  for (size_t group = 0; group < kTestPages; group += store::kDiscardPages) {
    std::array<uint64_t, store::kDiscardPages> sums{};
    std::array<uint64_t, store::kDiscardPages> peeked{};
    std::array<bool, store::kDiscardPages> intact{};
    const store::PageIndex first = test_page(group);
    must(state.read(first, std::span(pages).subspan(group, sums.size()), sums, intact, error), error);
    if (state.peek_sums(first, peeked) && peeked != sums) throw std::runtime_error("peek_sums is wrong");
    const nv::ByteRange range = store::PageRun{first, first + store::kDiscardPages}.range();
    for (size_t i = 0, holes = (state.next_data(range) - range.begin) / nv::kPageSize; i < holes; ++i) {
      if (sums.at(i) != 0) throw std::runtime_error("next_data has skipped a page");
    }
  }
  return pages;
}

inline TestPages pages_of(const char* path, const char* name = nullptr) {
  const auto state = std::make_unique<store::Snapshot>();
  store::Error error;
  must(state->hold(path, {name}, error), error);
  return pages_of(*state);
}

// All of these throw what the store refuses.
class PagedStore {
 public:
  explicit PagedStore(const store::Place& place, uint64_t seed = 0) : place_(place), random_(seed) {}

  store::Store& opened() const { return *store_; }
  bool is_running() const { return store_ != nullptr; }
  // What the regions that have ended wrote.
  const TestPages& pages() const { return pages_; }

  // Dropping a store without finish() is a kill.
  void drop() {
    store_.reset();
    open_region_ = 0;
  }

  void open(store::OpenOptions options) {
    drop();
    options.replica = place_.replica;
    options.medium = place_.medium;
    auto opening = std::make_unique<store::Store>();
    must(opening->open(place_.path, options, error_), error_);
    store_ = std::move(opening);
    for (size_t page = 0; page < kTestPages; page += store::kDiscardPages) {
      must(store_->image().read_verified(test_page(page),
                                         std::span(pages_).subspan(page, store::kDiscardPages), error_),
           error_);
    }
  }

  void start(const store::OpenOptions& options = {}) {
    open(options);
    must(store_->start({0, store::kMaxLogSize}, false, error_), error_);
  }

  void finish() {
    sync();
    must(store_->finish(error_), error_);
    drop();
  }

  void sync() const {
    if (store_->log().sync() != 0) throw std::runtime_error("cannot sync the log");
  }

  void truncate() {
    sync();
    must(store_->truncate(error_), error_);
  }

  void restore(const std::string& name, const std::string& left_as) {
    open({store::Access::kUpdate});
    const bool is_restored = store::restore_snapshot(*store_, name.c_str(), left_as.c_str(), error_);
    drop();
    must(is_restored, error_);
    pages_ = pages_of(place_.path);
  }

  // Each of these is one region.
  void write_pages(size_t first, size_t count) {
    const store::RegionId region = ++regions_;
    for (size_t page = first; page < first + count; ++page)
      write(region, page, random_() % kLateWord, pages_);
    append(store::RecordKind::kRegionEnd, region, {});
  }

  void write_at_random() {
    const store::RegionId region = ++regions_;
    if (open_region_ == 0 && random_() % 6 == 0) discard(region, random_() % kTestPages);
    for (size_t count = 1 + random_() % 6; count > 0; --count)
      write(region, random_() % kTestPages, random_() % kLateWord, pages_);
    append(store::RecordKind::kRegionEnd, region, {});
  }

  // Begins a region that others overtake, or ends it.
  void toggle_long_region() {
    if (open_region_ == 0) {
      open_region_ = ++regions_;
      late_pages_.assign(kTestPages, {});
      return write(open_region_, random_() % kTestPages, kLateWord, late_pages_);
    }
    append(store::RecordKind::kRegionEnd, std::exchange(open_region_, 0), {});
    for (size_t page = 0; page < kTestPages; ++page) {
      if (late_pages_[page][kLateWord] != 0) pages_[page][kLateWord] = late_pages_[page][kLateWord];
    }
  }

 private:
  // Only the long region writes it.
  static constexpr size_t kLateWord = std::tuple_size_v<store::Page> - 1;

  void append(store::RecordKind kind, store::RegionId region, std::span<const std::byte> changes) const {
    const nv::os::Locked locked(store_->log());
    if (store_->log().append(kind, {&region, 1},
                             {changes, store::checksum(changes), store::Reach::kDescriptor}) == 0)
      throw std::runtime_error("cannot append to the log");
  }

  void write(store::RegionId region, size_t page, size_t word, TestPages& pages) {
    pages[page][word] = random_() | 1;
    store::ByteMasks masks{};
    const size_t line = word / store::kWordsPerLine;
    masks[line] = uint64_t{0xff} << word % store::kWordsPerLine * 8;
    alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
    append(
        store::RecordKind::kChanges, region,
        {buffer, store::encode_write(buffer, test_page(page), pages[page], uint64_t{1} << line, masks).size});
  }

  void discard(store::RegionId region, size_t page) {
    page -= page % store::kDiscardPages;
    std::fill_n(&pages_[page], store::kDiscardPages, store::Page{});
    const store::Change change{test_page(page), sizeof change, store::ChangeKind::kDiscard,
                               store::kDiscardPages};
    append(store::RecordKind::kChanges, region, std::as_bytes(std::span(&change, 1)));
  }

  store::Place place_;
  std::mt19937_64 random_;
  std::unique_ptr<store::Store> store_;
  store::Error error_;
  TestPages pages_ = TestPages(kTestPages);
  TestPages late_pages_;
  store::RegionId regions_ = 0;
  store::RegionId open_region_ = 0;
};

}  // namespace nvtest
