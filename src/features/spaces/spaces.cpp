#include "features/spaces/spaces.h"

#include "commit/regions/regions.h"
#include "commit/segments/segments.h"
#include "os/futex.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/identity.h"
#include "features/spaces/pools.h"

namespace nv::spaces {
namespace {

using commit::window_vault;

static_assert(kWindow.begin == commit::kWindowZone.begin && kWindow.end <= commit::kWindowZone.end);

// Held to enter, create and kill spaces.
constinit os::Lock space_lock;
constinit VaultId last_created = kMaxPools - 1;

bool is_own(const heap::Named& space) {
  return own_path() == std::string_view(static_cast<char*>(space.object), space.size);
}

long check_creator(VaultId space) {
  const heap::Named found = find_entry({Kind::kSpace, space, {}});
  return found.object == nullptr ? -EINVAL : is_own(found) ? 0 : -EPERM;
}

long check_entrant(VaultId space) {
  const long result = check_creator(space);
  if (result != -EPERM) return result;
  const auto is_granted = [&](std::string_view path) {
    return find_entry({Kind::kGrant, space, path}).object != nullptr;
  };
  return is_granted(own_path()) || is_granted(present_path()) ? 0 : -EACCES;
}

// Ids go round, so that a stale one does not soon mean another space.
long create() {
  for (VaultId tries = kMaxPools; tries < store::kMaxVaults; ++tries) {
    const VaultId space = last_created = last_created + 1 < store::kMaxVaults ? last_created + 1 : kMaxPools;
    if (!commit::is_vacant(space)) continue;
    if (!add_entry({Kind::kSpace, space, {}}, std::as_bytes(std::span(own_path())))) break;
    define_space(space);
    return space;
  }
  return -ENOMEM;
}

ProgramRecord* find_program() { return find_record<ProgramRecord>({Kind::kProgram, 0, own_path()}); }

long enter(VaultId space) {
  if (const long result = space < store::kMaxVaults ? check_entrant(space) : -EINVAL; result != 0)
    return result;
  commit::set_window(space);
  return space;
}

long enter_main() {
  if (const ProgramRecord* record = find_program()) return enter(record->main);
  const long space = create();
  if (space < 0) return space;
  const auto id = static_cast<VaultId>(space);
  return add_record(Entry{Kind::kProgram, 0, own_path()}, ProgramRecord{id, id}) ? enter(id) : -ENOMEM;
}

}  // namespace

void define_space(VaultId space) {
  commit::define_vault(space, kWindow.size(), kSpaceArena.books().size(), false);
}

void note_stored_space(VaultId space) { last_created = std::max(last_created, space); }

void follow_roll_back() {
  if (window_vault != 0 && find_entry({Kind::kSpace, window_vault, {}}).object == nullptr) leave_space();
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

long enter_space(VaultId space) {
  const os::Locked locked(space_lock);
  const long result = enter(space);
  ProgramRecord* record =
      result >= 0 && process::self.index == process::kMainThread ? find_program() : nullptr;
  if (record != nullptr && record->last != space) record->last = space;
  return result;
}

void leave_space() { commit::set_window(0); }

long grant(VaultId space, std::string_view program) {
  if (program.size() > kLongestText) return -ENAMETOOLONG;
  const os::Locked locked(space_lock);
  if (const long result = check_creator(space); result != 0) return result;
  const Entry entry{Kind::kGrant, space, program};
  return find_entry(entry).object != nullptr || add_record(entry, char{}) ? 0 : -ENOMEM;
}

void list_spaces(os::Array<int>& spaces) {
  const os::Locked locked(space_lock);
  for_each_entry([&](const Entry& entry, const heap::Named& /*contents*/) {
    if (entry.kind == Kind::kSpace && check_entrant(entry.vault) == 0)
      spaces.push_back(space_of_vault(entry.vault));
  });
  std::ranges::sort(spaces);
}

long unlist_space(VaultId space) {
  if (commit::in_region()) return -EDEADLK;
  const os::Locked locked(space_lock);
  if (const long result = check_creator(space); result != 0) return result;
  const ProgramRecord* record = find_program();
  if ((record != nullptr && record->main == space) || commit::is_in_any_window(space)) return -EBUSY;
  remove_entry(find_entry({Kind::kSpace, space, {}}).object);
  return 0;
}

// If a crash could still bring the space back, its frames stay until the next run.
void destroy_space(VaultId space) {
  const os::Locked locked(space_lock);
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.vault == space) remove_entry(contents.object);
  });
  commit::end_unlocked_writes();
  if (!commit::depends_on_open_region()) commit::destroy_vault(space);
}

// The lock keeps the thread's own space from being killed while it is away.
Visit::Visit(VaultId space) : home_(window_vault), is_away_(space != window_vault) {
  if (is_away_) space_lock.lock();
  error_ = is_away_ ? std::min(enter(space), 0L) : 0;
}

Visit::~Visit() {
  if (!is_away_) return;
  commit::set_window(home_);
  space_lock.unlock();
}

}  // namespace nv::spaces
