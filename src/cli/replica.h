// What the commands that take --replica share.
#pragma once

#include "store/store.h"
#include "cli/flags.h"

namespace nv::tool {

// The store that a command is given, and its replica: that of --replica, or else of NVTHREADS_REPLICA.
class Pair {
 public:
  Pair(const Flags& flags, const config::Settings& settings);

  const std::string& path(size_t side) const { return paths_[side]; }
  bool has_replica() const { return !paths_[1].empty(); }
  // The same two, with that side as the store.
  Pair led_by(size_t side) const {
    Pair pair = *this;
    std::swap(pair.paths_[0], pair.paths_[side]);
    return pair;
  }

  // As a writer. This also fails if a side is left out.
  bool open(store::Store& store, store::Error& error, bool scrubs = false) const;
  // Finds which sides count, without changing anything.
  bool look(store::Pairing& pairing, store::Error& error) const;

 private:
  std::array<std::string, 2> paths_;
  Duration wait_;
};

}  // namespace nv::tool
