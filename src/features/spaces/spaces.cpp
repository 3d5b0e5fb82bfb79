#include "features/spaces/spaces.h"

#include "commit/regions/regions.h"
#include "commit/segments/segments.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/identity.h"
#include "features/spaces/pools.h"
#include "os/futex.h"

namespace nv::spaces {
namespace {

using commit::window_segment;

static_assert(kWindow.begin == commit::kWindowZone.begin && kWindow.end <= commit::kWindowZone.end);

// Held to enter, create and kill spaces.
constinit os::Lock space_lock;
constinit SegmentId last_created = kMaxPools - 1;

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
  for (SegmentId tries = kMaxPools; tries < store::kMaxSegments; ++tries) {
    const SegmentId space = last_created =
        last_created + 1 < store::kMaxSegments ? last_created + 1 : kMaxPools;
    if (!commit::is_vacant(space)) continue;
    if (!add_entry({Kind::kSpace, space, {}}, std::as_bytes(std::span(own_path())))) break;
    define_space(space);
    return space;
  }
  return -ENOMEM;
}

ProgramRecord* find_program() { return find_record<ProgramRecord>({Kind::kProgram, 0, own_path()}); }

long enter(SegmentId space) {
  if (const long result = space < store::kMaxSegments ? check_entrant(space) : -EINVAL; result != 0)
    return result;
  commit::set_window(space);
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

void define_space(SegmentId space) {
  commit::define_segment(space, kWindow.size(), kSpaceArena.metadata().size(), false);
}

void note_stored_space(SegmentId space) { last_created = std::max(last_created, space); }

void follow_roll_back() {
  if (window_segment != 0 && find_entry({Kind::kSpace, window_segment, {}}).object == nullptr) leave_space();
  close_unmade_pools();
}

long enter_main_space() {
  const os::Locked locked(space_lock);
  return enter_main();
}

long create_space() {
  const os::Locked locked(space_lock);
  return create();
}

long enter_last_space() {
  const os::Locked locked(space_lock);
  const ProgramRecord* record = find_program();
  const long result = record != nullptr ? enter(record->last) : -EINVAL;
  return result >= 0 ? result : enter_main();
}

long enter_space(SegmentId space) {
  const os::Locked locked(space_lock);
  const long result = enter(space);
  ProgramRecord* record =
      result >= 0 && process::self.index == process::kMainThread ? find_program() : nullptr;
  if (record != nullptr && record->last != space) record->last = space;
  return result;
}

void leave_space() { commit::set_window(0); }

long grant(SegmentId space, std::string_view program) {
  if (program.size() > kLongestText) return -ENAMETOOLONG;
  const os::Locked locked(space_lock);
  if (const long result = check_creator(space); result != 0) return result;
  const Entry entry{Kind::kGrant, space, program};
  return find_entry(entry).object != nullptr || add_record(entry, char{}) ? 0 : -ENOMEM;
}

void list_spaces(os::Array<int>& spaces) {
  const os::Locked locked(space_lock);
  for_each_entry([&](const Entry& entry, const heap::Named& /*contents*/) {
    if (entry.kind == Kind::kSpace && check_entrant(entry.segment) == 0)
      spaces.push_back(space_of_segment(entry.segment));
  });
  std::ranges::sort(spaces);
}

long unlist_space(SegmentId space) {
  if (commit::in_region()) return -EDEADLK;
  const os::Locked locked(space_lock);
  if (const long result = check_creator(space); result != 0) return result;
  const ProgramRecord* record = find_program();
  if ((record != nullptr && record->main == space) || commit::is_in_any_window(space)) return -EBUSY;
  remove_entry(find_entry({Kind::kSpace, space, {}}).object);
  return 0;
}

// If a crash could still bring the space back, its extents stay until the next run.
void destroy_space(SegmentId space) {
  const os::Locked locked(space_lock);
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.segment == space) remove_entry(contents.object);
  });
  commit::end_unlocked_writes();
  if (!commit::depends_on_open_region()) commit::destroy_segment(space);
}

// The lock keeps the thread's own space from being killed while it is away.
Visit::Visit(SegmentId space) : home_(window_segment), is_away_(space != window_segment) {
  if (is_away_) space_lock.lock();
  error_ = is_away_ ? std::min(enter(space), 0L) : 0;
}

Visit::~Visit() {
  if (!is_away_) return;
  commit::set_window(home_);
  space_lock.unlock();
}

}  // namespace nv::spaces
