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
  // A writer can take two steps between the readings of the two superblocks.
  for (int attempt = 0;; ++attempt) {
    std::array<store::Directory, 2> mirrors;
    for (size_t mirror = 0; mirror < 2; ++mirror) {
      if (!mirrors[mirror].open(paths_[mirror].c_str(), store::Access::kRead, {}, nullptr, error) &&
          error.code != ENOENT)
        return false;
    }
    if (mirrors[0].is_at(paths_[1].c_str()))
      return error.set(EINVAL, "the replica ", paths_[1], " is the store itself");
    if (store::pair_up(mirrors[0], mirrors[1], false, pairing, error)) return true;
    if (attempt == 10 || !mirrors[0].has_writer()) return false;
  }
}

}  // namespace nv::cli
