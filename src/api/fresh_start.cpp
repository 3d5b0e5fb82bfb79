#include "api/fresh_start.h"

#include "commit/commit.h"
#include "features/files/stored/record.h"
#include "features/spaces/layout.h"
#include "heap/owners.h"

namespace nv::api {
namespace {

// What the program put into a space belongs to that space, and goes when the space does. Mapped files and
// notes have their own end.
bool outlasts_its_owner(std::string_view name) {
  if (const std::optional<spaces::Entry> entry = spaces::Entry::of(name))
    return entry->kind == spaces::Kind::kNote || (entry->segment != 0 && entry->kind != spaces::Kind::kSpace);
  return name.starts_with(files::kNamePrefix);
}

}  // namespace

void learn_owners() {
  heap::own_owner = commit::admission().owner;
  heap::last_owner = commit::admission().usage.last_owner();
}

// A run that crashed may not have committed this, so the next one does it again.
void free_last_runs_blocks() {
  const store::Admission& admission = commit::admission();
  if (admission.owner != store::kNoOwner && admission.usage.is_shared != 0)
    heap::free_all_of(store::other_owner(admission.owner), outlasts_its_owner);
}

bool is_leftover(const heap::Named& named) {
  if (heap::own_owner == store::kNoOwner || named.object == nullptr) return false;
  const store::Admission& admission = commit::admission();
  return admission.usage.has_unowned_leftovers != 0 && !admission.was_unfinished &&
         heap::owner_of(named.object) == store::kNoOwner;
}

}  // namespace nv::api
