// Pools as segments: each is attached at a random address, and hidden at another, under a protection key.
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_mappings.h"
#include "features/spaces/attachments.h"
#include "heap/validator.h"
#include "os/random.h"

namespace nv::spaces {
namespace {

using commit::SegmentMapping;
using process::Access;

bool is_shown_at(const SegmentMapping& mapping, Address address) {
  return mapping.is_shown && address - mapping.view < commit::segment_entry(mapping.segment).size;
}

SegmentMapping* mapping_shown_at(Address address) {
  SegmentMapping* last = commit::find_mapping(own_pools.last_reached);
  if (last != nullptr && is_shown_at(*last, address)) return last;
  for (SegmentMapping& mapping : commit::all_mappings()) {
    if (!is_shown_at(mapping, address)) continue;
    own_pools.last_reached = mapping.segment;
    return &mapping;
  }
  return nullptr;
}

SegmentMapping* mapping_for(Address address, Access access) {
  SegmentMapping* mapping = mapping_shown_at(address);
  return mapping != nullptr && (access == Access::kRead || mapping->is_writable) ? mapping : nullptr;
}

bool lies_at(SegmentId segment, Address address) {
  const Pool& pool = pools.table[segment];
  const Address start = pool.address;
  return start != 0 && address - start < pool.total_size();
}

struct PoolKind final : heap::SegmentRules {
  constexpr PoolKind() : SegmentRules(kAttachZone, "a space or pool", sizeof(ObjectHeader)) {}

  commit::Reached reach(ByteRange range, Access access) const override {
    SegmentMapping* mapping = mapping_for(range.begin, access);
    const bool was_hidden = mapping == nullptr;
    if (was_hidden && !commit::is_confined()) {
      admit_guest(range.begin);
      mapping = mapping_for(range.begin, access);
    }
    if (mapping == nullptr) return {};
    const size_t size = commit::segment_entry(mapping->segment).size;
    return {mapping, range & ByteRange::sized(mapping->view, size), was_hidden};
  }

  commit::Placement find(Address address) const override {
    SegmentId segment = own_pools.last_reached;
    for (SegmentId next = 1; !lies_at(segment, address); segment = next++) {
      if (next > pools.highest) return {};
    }
    own_pools.last_reached = segment;
    const heap::Arena arena = pools.table[segment].arena();
    return {segment, {arena.metadata().begin, arena.data().end}, arena.metadata().size()};
  }

  size_t size_to_map(size_t size, size_t /*needed*/) const override {
    return align_up(size, commit::segment_alignment(size));
  }

  ByteRange find_home(SegmentId /*pool*/, size_t mapped) const override {
    for (int attempt = 0; attempt < 64; ++attempt) {
      const ByteRange home = os::random_place(part_left_of(kHiddenPoolsZone), commit::footprint_of(mapped),
                                              commit::segment_alignment(mapped));
      if (commit::mapping_with_home_in(home) == nullptr) return home;
    }
    return {};
  }

  bool wants_key() const override { return true; }

  void thread_started(bool reused) const override {
    if (!reused) own_pools.forget_holdings();
  }
  void thread_leaving(bool /*is_exiting*/) const override { drop_holds(); }
  void follow() const override { follow_pools(); }
  void forking() const override { save_holds(); }

  void inherited() const override {
    pools.inherit();
    inherit_holds();
  }

  const char* noun_if_moving() const override { return "a pool"; }

  bool is_sound(SegmentId pool, size_t block_offset, size_t size,
                std::array<uint64_t, 2> header) const override {
    const ObjectId id{header[1]};
    return header[0] == size - sizeof(ObjectHeader) && id.pool() == pool &&
           id.offset() == block_offset + sizeof(ObjectHeader);
  }

  bool marks_freed(SegmentId pool, size_t offset, uint64_t word) const override {
    return ObjectId{~word}.pool() == pool && ObjectId{~word}.offset() == offset + sizeof word;
  }

  void describe(SegmentId pool, Address object, bool /*on_flusher*/, os::Text& text) const override {
    text.add(object != 0 ? "an object in " : "", "the pool \"", &pools.table[pool].name[0], "\"");
  }
};
constinit const PoolKind the_pool_kind;

}  // namespace

const commit::SegmentKind& pool_kind() { return the_pool_kind; }

ByteRange zone_for_attaching() { return the_pool_kind.part_left_of(kAttachZone); }

}  // namespace nv::spaces
