#include "runtime/fresh_start.h"

#include "commit/commit.h"
#include "heap/heap.h"
#include "runtime/feature.h"

namespace nv::runtime {
namespace {

// A note goes when its object does.
bool outlasts_its_owner(std::string_view name) {
  return name.starts_with(heap::kNotePrefix) || std::ranges::any_of(features(), [&](Feature* feature) {
           return feature->outlasts_fresh_start(name);
         });
}

}  // namespace

void learn_owners() {
  heap::owners.own = commit::admission().owner;
  heap::owners.last = commit::admission().usage.last_owner();
}

// A run that crashed may not have committed this, so the next one does it again.
void free_last_runs_blocks() {
  const store::Admission& admission = commit::admission();
  if (admission.owner != store::kNoOwner && admission.usage.is_shared != 0)
    heap::free_all_of(store::other_owner(admission.owner), outlasts_its_owner);
}

bool is_leftover(const heap::Named& named) {
  if (heap::owners.own == store::kNoOwner || named.object == nullptr) return false;
  const store::Admission& admission = commit::admission();
  return admission.usage.has_unowned_leftovers != 0 && !admission.was_unfinished &&
         heap::owner_of(named.object) == store::kNoOwner;
}

}  // namespace nv::runtime
