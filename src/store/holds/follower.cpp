#include "store/holds/follower.h"

#include "store/holds/snapshots.h"

namespace nv::store {

bool Follower::hold(size_t index, const char* name, Error& error) {
  Pairing pairing;
  if (std::array<Directory, 2> mirrors;
      place_.replica != nullptr && !look_at_pair(place_, mirrors, pairing, error))
    return false;
  const auto hold_on = [&](size_t mirror, Error& why) {
    return states_[index].emplace().hold(place_.path_of(mirror), {name, pid_}, why);
  };
  if (hold_on(pairing.lead, error)) return true;
  if (Error later; pairing.in_step && hold_on(1 - pairing.lead, later)) return true;
  states_[index].reset();
  return false;
}

bool Follower::open(const Place& place, const HoldOptions& options, Error& error) {
  place_ = place;
  pid_ = options.pid;
  return hold(current_, options.name, error);
}

bool Follower::refresh(PageRuns& changed, Error& error) {
  // A mirror that has been left behind does not say so itself.
  const auto is_on_lead = [&] {
    std::array<Directory, 2> mirrors;
    Pairing pairing;
    return place_.replica == nullptr ||
           (look_at_pair(place_, mirrors, pairing, error) &&
            (pairing.in_step || state().directory().path().view() == place_.path_of(pairing.lead)));
  };
  if (is_on_lead() && states_[current_]->advance(changed)) return true;
  const size_t next = 1 - current_;
  if (!hold(next, nullptr, error)) return false;
  state().add_differences(*states_[next], changed);
  states_[std::exchange(current_, next)].reset();
  return true;
}

void Follower::close() {
  states_[current_].reset();
  reclaim_space(place_);
}

}  // namespace nv::store
