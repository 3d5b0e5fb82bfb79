// The program's address space as all of its threads should see it.
//
// Each entry is stamped with the change that last mapped it, and those that last protected and advised it.
// A thread catches up by applying the entries whose stamps are newer than its own, so the table needs no
// history.
#pragma once

#include <array>
#include <iterator>

#include "process/memory/mapping.h"

namespace nv::process {

// Some neighbouring entries, in ascending order. Adding or removing an entry invalidates it.
class Entries {
 public:
  class Iterator {
   public:
    using iterator_category = std::bidirectional_iterator_tag;
    using value_type = Mapping;
    using difference_type = ptrdiff_t;
    using pointer = Mapping*;
    using reference = Mapping&;

    Iterator() = default;
    Iterator(Mapping* pool, const uint32_t* after) : pool_(pool), after_(after) {}

    Mapping& operator*() const { return pool_[after_[-1]]; }
    Mapping* operator->() const { return &**this; }
    Iterator& operator++() {
      --after_;
      return *this;
    }
    Iterator& operator--() {
      ++after_;
      return *this;
    }
    Iterator operator++(int) { return {pool_, after_--}; }
    Iterator operator--(int) { return {pool_, after_++}; }
    bool operator==(const Iterator& other) const { return after_ == other.after_; }

   private:
    Mapping* pool_ = nullptr;
    const uint32_t* after_ = nullptr;
  };

  Entries(Mapping* pool, uint32_t* highest, size_t count) : pool_(pool), highest_(highest), count_(count) {}

  Iterator begin() const { return {pool_, highest_ + count_}; }
  Iterator end() const { return {pool_, highest_}; }
  size_t size() const { return count_; }
  bool empty() const { return count_ == 0; }
  Mapping& front() const { return *begin(); }
  Mapping& back() const { return pool_[*highest_]; }

 private:
  friend class MappingTable;

  Mapping* pool_;
  uint32_t* highest_;
  size_t count_;
};

class MappingTable {
 public:
  static constexpr size_t kCapacity = 1 << 17;

  // Whether the largest single change still fits. It may join entries to make it so.
  bool has_room();

  Entries all() { return {pool_.data(), order_.data(), count_}; }
  Entries overlapping(ByteRange range);
  // Splits entries at both ends, and returns those inside.
  Entries isolate(ByteRange range);
  void put(const Mapping& mapping);
  // Joins entries in and beside the range, where that costs no thread a new mmap.
  void tidy(ByteRange range);
  // Joins all entries that can be, though a thread that is behind must then map more.
  void compact() { join(all(), true); }
  // As much of the range as is mapped without a gap from its start.
  ByteRange mapped_start_of(ByteRange range);
  bool covers(ByteRange range) { return mapped_start_of(range).end == range.end; }
  // The first mapped part of the range that lies in one entry, or an entry with an empty range. It is a copy,
  // for loops that change the table.
  Mapping first_in(ByteRange range);
  void clear() { count_ = used_ = 0; }

 private:
  void split_at(Address address);
  Mapping& insert(uint32_t* place);
  void erase(uint32_t* place, size_t count);
  void join(Entries entries, bool even_if_remapped);

  size_t count_ = 0;
  size_t used_ = 0;  // Of the pool. Those of them that are free are listed at the end of `order_`.
  bool may_shrink_ = false;
  // Indexes into the pool, by descending address: the kernel places most mappings below all earlier ones, and
  // adding those then moves next to nothing.
  std::array<uint32_t, kCapacity> order_{};
  std::array<Mapping, kCapacity> pool_{};
};

}  // namespace nv::process
