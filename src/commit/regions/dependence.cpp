#include "commit/regions/dependence.h"

#include "os/text.h"

namespace nv::commit {

template <class Visit>
void Dependence::for_each_edge(Key key, Visit visit) const {
  for (uint32_t edge = buckets_[bucket_of(key)]; edge != 0; edge = edges_[edge].next_in_bucket) {
    if (edges_[edge].key == key) visit(edge);
  }
}

template <class Visit>
void Dependence::for_each_region(Key key, Visit visit) const {
  for_each_edge(key, [&](uint32_t edge) { visit(edges_[edge].region); });
}

void Dependence::add(Key key, Slot region, bool shows) {
  bool known = false;
  for_each_edge(key, [&](uint32_t edge) {
    if (edges_[edge].region != region) return;
    known = true;
    edges_[edge].shows |= shows;
  });
  if (known) return;
  if (free_edges_ == 0 && edges_used_ + 1 == edges_.size()) {
    os::fatal("more than ", edges_.size(), " locks and threads depend on regions that stay open");
  }
  const uint32_t edge =
      free_edges_ != 0 ? std::exchange(free_edges_, edges_[free_edges_].next_in_region) : ++edges_used_;
  std::atomic<uint32_t>& bucket = buckets_[bucket_of(key)];
  edges_[edge] = {key, region, bucket, std::exchange(regions_[region].first_edge, edge), shows};
  bucket.store(edge, std::memory_order_release);
}

void Dependence::unlink(uint32_t edge) {
  std::atomic<uint32_t>& bucket = buckets_[bucket_of(std::exchange(edges_[edge].key, 0))];
  uint32_t before = bucket;
  if (before == edge) return bucket.store(edges_[edge].next_in_bucket, std::memory_order_release);
  while (edges_[before].next_in_bucket != edge) before = edges_[before].next_in_bucket;
  edges_[before].next_in_bucket = edges_[edge].next_in_bucket;
}

void Dependence::set_hastened(Region& region, bool hastened) {
  if (&region >= &regions_[kNextSync]) return;
  if (std::exchange(region.hastened, hastened) != hastened) hastened_regions_ += hastened ? 1 : -1;
}

void Dependence::open(Slot slot, Key holder, store::Lsn now) {
  regions_[slot] = {++last_id_, now, 0, false, false};
  ++open_regions_;
  add(holder, slot, true);
}

std::optional<store::Lsn> Dependence::end(Slot slot, Key holder) {
  Region& ended = regions_[slot];
  std::optional<store::Lsn> waiting_since;
  // The new edges come before the old ones go, so that may_carry() never sees a gap between them.
  for_each_edge(holder, [&](uint32_t own) {
    const Slot other = edges_[own].region;
    if (other == slot) return;
    waiting_since = ended.oldest;
    regions_[other].oldest = std::min(regions_[other].oldest, ended.oldest);
    if (ended.hastened) set_hastened(regions_[other], true);
    for (uint32_t edge = ended.first_edge; edge != 0; edge = edges_[edge].next_in_region) {
      if (edges_[edge].key != 0) add(edges_[edge].key, other, edges_[edge].shows && edges_[own].shows);
    }
  });
  while (const uint32_t edge = ended.first_edge) {
    if (edges_[edge].key != 0) unlink(edge);
    ended.first_edge = std::exchange(edges_[edge].next_in_region, std::exchange(free_edges_, edge));
  }
  set_hastened(ended, false);
  waiting_bytes_[slot].store(0, std::memory_order_relaxed);
  holds_up_finished_[slot].store(false, std::memory_order_relaxed);
  --open_regions_;
  return waiting_since;
}

void Dependence::pass(Key from, Key to, std::optional<Slot> except) {
  for_each_edge(from, [&](uint32_t edge) {
    if (edges_[edge].region != except) add(to, edges_[edge].region, edges_[edge].shows);
  });
}

void Dependence::pass_unseen(Key from, Key to) {
  for_each_region(from, [&](Slot region) { add(to, region, false); });
}

void Dependence::forget(Key key) {
  for (uint32_t edge = buckets_[bucket_of(key)]; edge != 0; edge = edges_[edge].next_in_bucket) {
    if (edges_[edge].key == key) unlink(edge);
  }
}

bool Dependence::carries(Key key) const {
  bool any = false;
  for_each_region(key, [&](Slot) { any = true; });
  return any;
}

bool Dependence::carries(Key key, Slot slot) const {
  bool found = false;
  for_each_region(key, [&](Slot region) { found |= region == slot; });
  return found;
}

std::optional<Dependence::Slot> Dependence::find_loose(Key key) const {
  std::optional<Slot> found;
  for_each_region(key, [&](Slot region) { found = regions_[region].loose ? region : found; });
  return found;
}

void Dependence::list(Key key, Slot own, os::Array<store::RegionId>& regions) const {
  const size_t first = regions.size();
  for_each_region(key, [&](Slot region) {
    regions.push_back(regions_[region].id);
    if (region == own) std::swap(regions[first], regions.back());
  });
}

std::optional<Dependence::Slot> Dependence::find_oldest(Key key) const {
  std::optional<Slot> found;
  for_each_region(
      key, [&](Slot region) { found = found && regions_[*found].id < regions_[region].id ? found : region; });
  return found;
}

void Dependence::note_record(Key key, Slot own, size_t size, bool is_finished) {
  for_each_region(key, [&](Slot region) {
    if (region == own) return;
    waiting_bytes_[region].store(waiting_bytes(region) + size, std::memory_order_relaxed);
    if (is_finished) holds_up_finished_[region].store(true, std::memory_order_relaxed);
  });
}

void Dependence::note_sight(Key key, Slot own) {
  for_each_edge(key, [&](uint32_t edge) {
    const Slot region = edges_[edge].region;
    if (region != own && edges_[edge].shows)
      sights_[region].store(sights(region) + 1, std::memory_order_relaxed);
  });
}

void Dependence::hasten(Key key) {
  for_each_region(key, [&](Slot region) { set_hastened(regions_[region], true); });
}

void Dependence::stop_hastening() {
  for (size_t slot = 0; hastened_regions_ != 0; ++slot) set_hastened(regions_[slot], false);
}

void Dependence::reset() {
  for (Edge& edge : std::span(edges_).subspan(1, edges_used_)) {
    if (edge.key != 0) buckets_[bucket_of(edge.key)] = 0;
    regions_[edge.region].first_edge = 0;
    waiting_bytes_[edge.region] = 0;
    holds_up_finished_[edge.region] = false;
  }
  open_regions_ = hastened_regions_ = edges_used_ = free_edges_ = 0;
}

}  // namespace nv::commit
