// Which threads and objects depend on which open regions.
//
// A region appears here from when it first publishes until it ends. When it ends, whatever depended on it
// comes to depend on what it depended on. So a set only ever names open regions, dependence is transitive,
// the last region of a cycle to end frees them all, and nothing is tracked while no open region has
// published.
#pragma once

#include <atomic>
#include <optional>

#include "os/memory.h"
#include "store/format.h"

namespace nv::commit {

// Callers take turns, except that may_carry(), waiting_bytes(), holds_up_finished() and sights() may be
// called at any time.
class Dependence {
 public:
  using Key = uint64_t;
  // The index of the thread whose region it is: a thread has one at a time.
  using Slot = uint32_t;
  // No thread's. What depends on this region commits at the program's next sync, which nothing can hasten.
  static constexpr Slot kNextSync = 16384;
  // Nor can anything hasten this one, which stands for the regions of dead threads; see abandoned.h.
  static constexpr Slot kAbandoned = kNextSync + 1;
  // Nor this one, for what any thread has written outside regions, under a policy that logs that as one.
  static constexpr Slot kLoose = kAbandoned + 1;

  // `holder` is the thread's own key. Its region starts to exist at the log's position `now`.
  void open(Slot slot, Key holder, store::Lsn now);
  // Returns the position of the oldest record that must now wait for other regions, if there are any.
  std::optional<store::Lsn> end(Slot slot, Key holder);

  bool is_open(Slot slot) const { return regions_[slot].first_edge != 0; }
  // A loose region has published only what its thread wrote outside any lock, so anybody may end it.
  void set_loose(Slot slot, bool loose) { regions_[slot].loose = loose; }
  std::optional<Slot> find_loose(Key key) const;

  // Adds all that `from` depends on to `to`.
  void pass(Key from, Key to, std::optional<Slot> except = std::nullopt);
  // The same, for a key that only has to wait: it shows nobody what those regions wrote, and nor do the keys
  // that it is passed on to. See note_sight().
  void pass_unseen(Key from, Key to);
  void forget(Key key);

  // Without the caller's turn, this may say yes for a key that carries nothing.
  bool may_carry(Key key) const { return buckets_[bucket_of(key)].load(std::memory_order_acquire) != 0; }
  bool carries(Key key) const;
  bool carries(Key key, Slot slot) const;
  // Appends the regions that the key depends on, starting with that of `own` if it is among them.
  void list(Key key, Slot own, os::Array<store::RegionId>& regions) const;

  // The region that published first, among those that the key depends on.
  std::optional<Slot> find_oldest(Key key) const;

  // Counts a record of the key's thread against the other threads' regions that it waits for.
  // `is_finished` says that its own region does not keep the record from counting.
  void note_record(Key key, Slot own, size_t size, bool is_finished);
  bool holds_up_finished(Slot slot) const { return holds_up_finished_[slot].load(std::memory_order_relaxed); }
  uint64_t waiting_bytes(Slot slot) const { return waiting_bytes_[slot].load(std::memory_order_relaxed); }
  // Counts, for each of those regions, that the thread has been shown what it published.
  void note_sight(Key key, Slot own);
  uint32_t sights(Slot slot) const { return sights_[slot].load(std::memory_order_relaxed); }

  // Marks what the key depends on as awaited. The mark passes on when a region ends, as dependence does.
  void hasten(Key key);
  void stop_hastening();

  uint32_t open_regions() const { return open_regions_; }
  uint32_t hastened_regions() const { return hastened_regions_; }
  void reset();

 private:
  static constexpr size_t kSlots = kLoose + 1;
  static constexpr int kBucketBits = 16;

  // Numbered from 1, so that 0 can end a list.
  struct Edge {
    Key key;  // 0 once forgotten.
    Slot region;
    uint32_t next_in_bucket;
    uint32_t next_in_region;
    bool shows;  // Whoever acquires the key may see what the region published.
  };
  struct Region {
    store::RegionId id;
    store::Lsn oldest;
    uint32_t first_edge;
    bool hastened;
    bool loose;
  };

  static size_t bucket_of(Key key) { return (key * 0x9e3779b97f4a7c15) >> (64 - kBucketBits); }
  template <class Visit>
  void for_each_edge(Key key, Visit visit) const;
  template <class Visit>
  void for_each_region(Key key, Visit visit) const;
  void add(Key key, Slot region, bool shows);
  void unlink(uint32_t edge);
  void set_hastened(Region& region, bool hastened);

  store::RegionId last_id_ = 0;
  uint32_t open_regions_ = 0;
  uint32_t hastened_regions_ = 0;
  uint32_t edges_used_ = 0;
  uint32_t free_edges_ = 0;
  std::array<std::atomic<uint32_t>, size_t{1} << kBucketBits> buckets_{};
  std::array<Region, kSlots> regions_{};
  std::array<std::atomic<uint64_t>, kSlots> waiting_bytes_{};
  std::array<std::atomic<bool>, kSlots> holds_up_finished_{};
  std::array<std::atomic<uint32_t>, kSlots> sights_{};
  std::array<Edge, size_t{1} << 22> edges_{};
};

}  // namespace nv::commit
