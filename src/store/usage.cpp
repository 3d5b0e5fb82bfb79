#include "store/usage.h"

#include <algorithm>
#include <cerrno>

namespace nv::store {
namespace {

uint16_t bit_of(size_t program) { return static_cast<uint16_t>(1 << program); }

// Returns false if there is no room for another.
bool admit_afresh(const User& user, const Superblock& found, Admission& admission) {
  Usage& usage = admission.usage;
  const std::span known = std::span(usage.programs).first(usage.program_count);
  const size_t program = std::ranges::find(known, user.afresh_id) - known.begin();
  if (program == usage.programs.size()) return false;
  admission.was_unfinished = user.goes_on || (usage.unfinished & bit_of(program)) != 0;
  if (program == known.size()) {
    // Before format 3, a store did not say which such program had last used it.
    const bool may_have_been_last = known.empty() && found.disposable != 0;
    admission.was_unfinished = may_have_been_last && found.running != 0;
    if (!known.empty() || (!found.is_empty() && !(may_have_been_last && user.has_own_store)))
      usage.is_shared = 1;
    usage.programs[usage.program_count++] = user.afresh_id;
  }
  if (!admission.was_unfinished) usage.second_owners ^= bit_of(program);
  admission.owner = first_owner_of(program) + ((usage.second_owners & bit_of(program)) != 0 ? 1 : 0);
  admission.discards = !admission.was_unfinished && usage.is_shared == 0 && !found.is_empty();
  return true;
}

}  // namespace

bool admit(const User& user, const Superblock& found, const os::Text& path, Admission& admission,
           Error& error) {
  admission = {found.usage};
  if (user.persists == Persists::kUnknown) return true;
  Usage& usage = admission.usage;
  if (usage.program_count == 0 && found.disposable != 0 && !found.is_empty()) usage.has_unowned_leftovers = 1;
  if (user.afresh_id == 0 && usage.program_count != 0) usage.is_shared = 1;
  if (user.afresh_id != 0 && !admit_afresh(user, found, admission)) {
    return error.set(EUSERS, "the store ", path, " is used by ", usage.programs.size(),
                     " programs with nvrecovery.h already; give this one a store of its own");
  }
  if (found.is_empty() || admission.discards || (usage.persists == Persists::kUnknown && user.is_sure))
    usage.persists = user.persists;
  if (usage.persists == user.persists || usage.persists == Persists::kUnknown) return true;
  return error.set(EEXIST, "the store ", path, " was made with NVTHREADS_PERSIST=", name_of(usage.persists),
                   ", and this run has ", name_of(user.persists),
                   "; use the store's mode, or give this run a store of its own");
}

void set_unfinished(Usage& usage, Owner owner, bool is_unfinished) {
  if (owner == kNoOwner) return;
  const uint16_t bit = bit_of((owner - first_owner_of(0)) / 2);
  usage.unfinished = is_unfinished ? usage.unfinished | bit : usage.unfinished & ~bit;
}

const char* name_of(Persists persists) {
  return persists == Persists::kNamed ? "named" : persists == Persists::kHeap ? "heap" : "unknown";
}

}  // namespace nv::store
