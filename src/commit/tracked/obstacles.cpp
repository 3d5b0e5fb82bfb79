// The slow part of noting a store.
#include "commit/regions/undo_log.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/tracked/dense_pages.h"
#include "commit/tracked/loose_writes.h"
#include "commit/tracked/records.h"
#include "commit/working_copy.h"
#include "process/stores/stores.h"

namespace nv::commit {
namespace {

// A thread that fills its ledger again and again without releasing would log the same lines many times. It
// may spend about as much on opening pages as it has on noting.
constexpr uint32_t kFewOverflows = 4;
constexpr uint32_t kPagesForOverflow = 32;

bool grant_in_area(Address address) {
  const size_t area = store::area_of(address);
  if (!space.contains(address) || !used_part(area).contains(address) || !may_write(address)) return false;
  const ByteRange range = ByteRange::sized(align_down(address, kGrantSize), kGrantSize);
  make_readable(range);
  if (area == store::kHeapArea && restrictions().empty()) ledger.heap = used_part(area);
  ledger.grant_for(address) = {range, mapped_parts + kPagesOffset - store::kBase, 0, {}, ledger.grant_epoch};
  return true;
}

// Extents, restrictions and loading all go by whole grants, so one byte speaks for the rest.
bool grant_in_segment(Address address) {
  static_assert(kRestrictionAlignment % kGrantSize == 0);
  if (!may_write(address)) return false;
  // The stub itself counts as the runtime once.
  const Reached reached = reach_for_writing({address, address + 1}, self.busy > 1);
  if (reached.mapping == nullptr) return false;
  const SegmentMapping& mapping = *reached.mapping;
  for_each_place(reached, [&](ByteRange place) {
    ledger.grant_for(address) = {ByteRange::sized(align_down(address, kGrantSize), kGrantSize),
                                 mapping.working_copy() - mapping.view, place.begin - address,
                                 placement_of(mapping), ledger.grant_epoch};
  });
  process::apply_keys();
  return true;
}

bool grant(Address address) {
  return process::is_in_zone(address) &&
         (is_in_segment_zone(address) ? grant_in_segment(address) : grant_in_area(address));
}

void check(const StoreRequest& request) {
  const bool in_segment = is_in_segment_zone(request.address);
  const Placement placement = in_segment ? ledger.grant_for(request.address).placement : Placement{};
  const ByteRange object = validator->inspect_store(placement, request.range);
  // Memory without an allocator has no objects, and its limits are those of the grants.
  ledger.objects = {{{std::min(object.begin, request.range.begin), std::max(object.end, request.range.end)},
                     ledger.objects[0]}};
}

void make_room() {
  dense_pages.open_hot();
  publish_ledger();
  if (++ledger.overflows >= kFewOverflows && may_open_for_speed()) ledger.pages_to_open = kPagesForOverflow;
}

void open_instead(Address address) {
  --ledger.pages_to_open;
  const PageIndex page =
      store::page_of(address + (is_in_segment_zone(address) ? ledger.grant_for(address).to_place : 0));
  if (!may_open_for_speed() || is_open_elsewhere(page) || !dense_pages.has_room() ||
      (undo_log.is_recording() && has_others_loose_bytes({page, page + 1}))) {
    ledger.pages_to_open = 0;
    return;
  }
  // Another thread may have opened it by now, and sharing it would cost a region its roll-back.
  dense_pages.open({page, page + 1}, options.has_names ? PageRun{} : PageRun{page, page + 1});
}

void turn_dense(process::SiteNumber site) {
  if (!may_open_for_speed()) return;
  process::unpatch(site);
  process::own_sites.all[site].credit = kDenseCredit;
}

}  // namespace

void remove_obstacle(void* argument) {
  StoreRequest& request = *static_cast<StoreRequest*>(argument);
  const Timed timed;
  process::apply_keys();
  ensure_view();
  switch (std::exchange(request.obstacle, Obstacle::kNone)) {
    case Obstacle::kWhose: return begin_writes(!request.is_runtimes);
    case Obstacle::kNoRoom: return make_room();
    case Obstacle::kUnchecked: return check(request);
    case Obstacle::kIsDense: return turn_dense(request.site);
    case Obstacle::kOpensPage: return open_instead(request.address);
    default: request.obstacle = grant(request.address) ? Obstacle::kNone : Obstacle::kRefused;
  }
}

}  // namespace nv::commit
