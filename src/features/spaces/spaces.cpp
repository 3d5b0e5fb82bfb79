#include "features/spaces/spaces.h"

#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segments.h"
#include "commit/source.h"
#include "commit/working_copy.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/metadata.h"
#include "features/spaces/pools.h"
#include "os/futex.h"

namespace nv::spaces {
namespace {

struct Spaces {
  os::Lock lock;  // Held to enter, create and kill spaces.
  SegmentId last_created = kMaxPools - 1;
};
NV_SHARED_STATE(Spaces, all_spaces, /*fork=*/os::kKept, /*resume=*/os::kKept);

void define_space(SegmentId space) {
  commit::define_segment(space, space_kind(), kSpaceRange.size(), kSpaceArena.metadata().size());
}

void define_listed(const Entry& entry, const heap::Named& contents) {
  if (!is_pool(entry.segment)) all_spaces.last_created = std::max(all_spaces.last_created, entry.segment);
  if (entry.kind == Kind::kSpace && !is_pool(entry.segment)) define_space(entry.segment);
  if (entry.kind != Kind::kPool) return;
  const PoolRecord& record = *record_in<PoolRecord>(contents);
  if (!record.is_plausible() || pools.table[record.segment].size != 0) refuse_entry(contents);
  define_pool(record);
}

// What the catalogue does not list was being made or destroyed at a crash.
void recover_segments() {
  for_each_entry(define_listed);
  commit::destroy_undefined_segments(1, kMaxSegments);
  for_each_entry([](const Entry& entry, const heap::Named& contents) {
    if (!is_pool(entry.segment) && commit::is_vacant(entry.segment)) remove_entry(contents.object);
  });
}

bool is_own(const heap::Named& space) {
  return own_path() == std::string_view(static_cast<char*>(space.object), space.size);
}

long check_creator(SegmentId space) {
  const heap::Named found = find_entry({Kind::kSpace, space, {}});
  return found.object == nullptr ? -EINVAL : is_own(found) ? 0 : -EPERM;
}

long check_entrant(SegmentId space) {
  const long result = check_creator(space);
  if (result != -EPERM) return result;
  const auto is_granted = [&](std::string_view path) {
    return find_entry({Kind::kGrant, space, path}).object != nullptr;
  };
  return is_granted(own_path()) || is_granted(present_path()) ? 0 : -EACCES;
}

// Ids go round, so that a stale one does not soon mean another space.
long create() {
  if (commit::refuses_change("creating a space")) return -EROFS;
  for (SegmentId tries = kMaxPools; tries < kMaxSegments; ++tries) {
    const SegmentId space =
        all_spaces.last_created + 1 < kMaxSegments ? all_spaces.last_created + 1 : kMaxPools;
    all_spaces.last_created = space;
    if (!commit::is_vacant(space)) continue;
    if (!add_entry({Kind::kSpace, space, {}}, std::as_bytes(std::span(own_path())))) break;
    define_space(space);
    return space;
  }
  return -ENOMEM;
}

ProgramRecord* find_program() { return find_record<ProgramRecord>({Kind::kProgram, 0, own_path()}); }

long enter(SegmentId space) {
  if (const long result = space < kMaxSegments ? check_entrant(space) : -EINVAL; result != 0) return result;
  if (commit::only_reads()) define_space(space);
  switch_to(space);
  return space;
}

long enter_main() {
  if (const ProgramRecord* record = find_program()) return enter(record->main);
  const long space = create();
  if (space < 0) return space;
  const auto id = static_cast<SegmentId>(space);
  return add_record(Entry{Kind::kProgram, 0, own_path()}, ProgramRecord{id, id}) ? enter(id) : -ENOMEM;
}

}  // namespace

// A reader's catalogue changes under it, so it defines each segment as it comes to use it.
bool start(std::string_view identity, store::Error& error) {
  if (commit::has_confined_threads() && !commit::working_file->is_open())
    return error.set(EBUSY, "without a store, spaces and pools must be used before a view is sealed");
  if (!Metadata::reserve(error) || !reserve_pools(error) || !commit::start_segments(error)) return false;
  commit::add_segment_kind(pool_kind());
  commit::add_segment_kind(space_kind());
  if (!commit::only_reads()) recover_segments();
  set_identity(identity);
  return true;
}

bool is_forked() { return pools.is_forked; }

void follow_roll_back() {
  if (current_space() != 0 && find_entry({Kind::kSpace, current_space(), {}}).object == nullptr) switch_to(0);
  close_unmade_pools();
}

long enter_main_space() {
  const os::Locked locked(all_spaces.lock);
  return enter_main();
}

long create_space() {
  const os::Locked locked(all_spaces.lock);
  return create();
}

long enter_last_space() {
  const os::Locked locked(all_spaces.lock);
  const ProgramRecord* record = find_program();
  const long result = record != nullptr ? enter(record->last) : -EINVAL;
  return result >= 0 ? result : enter_main();
}

long enter_space(SegmentId space) {
  const os::Locked locked(all_spaces.lock);
  const long result = enter(space);
  ProgramRecord* record =
      result >= 0 && process::self.index == process::kMainThread ? find_program() : nullptr;
  if (record != nullptr && record->last != space && !commit::only_reads()) record->last = space;
  return result;
}

long grant(SegmentId space, std::string_view program) {
  if (program.size() > kLongestText) return -ENAMETOOLONG;
  const os::Locked locked(all_spaces.lock);
  if (const long result = check_creator(space); result != 0) return result;
  const Entry entry{Kind::kGrant, space, program};
  if (find_entry(entry).object != nullptr) return 0;
  if (commit::refuses_change("granting a space")) return -EROFS;
  return add_record(entry, char{}) ? 0 : -ENOMEM;
}

void list_spaces(os::Array<int>& spaces) {
  const os::Locked locked(all_spaces.lock);
  for_each_entry([&](const Entry& entry, const heap::Named& /*contents*/) {
    if (entry.kind == Kind::kSpace && check_entrant(entry.segment) == 0)
      spaces.push_back(space_of_segment(entry.segment));
  });
  std::ranges::sort(spaces);
}

long unlist_space(SegmentId space) {
  if (commit::refuses_change("killing a space")) return -EROFS;
  if (commit::in_region()) return -EDEADLK;
  const os::Locked locked(all_spaces.lock);
  if (const long result = check_creator(space); result != 0) return result;
  const ProgramRecord* record = find_program();
  if ((record != nullptr && record->main == space) || has_threads(space)) return -EBUSY;
  remove_entry(find_entry({Kind::kSpace, space, {}}).object);
  return 0;
}

// If a crash could still bring the space back, its extents stay until the next run.
void destroy_space(SegmentId space) {
  const os::Locked locked(all_spaces.lock);
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.segment == space) remove_entry(contents.object);
  });
  commit::end_unlocked_writes();
  if (!commit::depends_on_open_region()) commit::destroy_segment(space);
}

// The lock keeps the thread's own space from being killed while it is away.
Visit::Visit(SegmentId space) : home_(current_space()), is_away_(space != current_space()) {
  if (is_away_) all_spaces.lock.lock();
  error_ = is_away_ ? std::min(enter(space), 0L) : 0;
}

Visit::~Visit() {
  if (!is_away_) return;
  switch_to(home_);
  all_spaces.lock.unlock();
}

}  // namespace nv::spaces
