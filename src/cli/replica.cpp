#include "cli/replica.h"

namespace nv::cli {

Pair::Pair(const Flags& flags, const config::Settings& settings)
    : paths_{flags.operand(0), flags.has("replica") ? flags.value("replica") : settings.replica.c_str()},
      wait_(settings.wait) {}

bool Pair::open(store::Store& store, store::Error& error, bool scrubs) const {
  store::OpenOptions options{store::Access::kUpdate, wait_};
  options.replica = has_replica() ? paths_[1].c_str() : nullptr;
  options.scrubs = scrubs;
  return store.open(paths_[0].c_str(), options, error) &&
         (!has_replica() || store.mirrors().both_in_step() ||
          error.set(ECANCELED, paths_[0], " and ", paths_[1], " could not be brought in step"));
}

bool Pair::look(store::Pairing& pairing, store::Error& error) const {
  if (!has_replica()) return pairing = {}, true;
  std::array<store::Directory, 2> mirrors;
  return store::look_at_pair(place(), mirrors, pairing, error);
}

}  // namespace nv::cli
