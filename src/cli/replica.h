// What the commands that take --replica share.
#pragma once

#include "cli/flags.h"
#include "store/store.h"

namespace nv::cli {

// The store that a command is given, and its replica: that of --replica, or else of NVTHREADS_REPLICA.
class Pair {
 public:
  Pair(const Flags& flags, const config::Settings& settings);

  const std::string& path(size_t mirror) const { return paths_[mirror]; }
  bool has_replica() const { return !paths_[1].empty(); }
  store::Place place() const { return {paths_[0].c_str(), has_replica() ? paths_[1].c_str() : nullptr}; }
  // The same two, with that mirror as the store.
  Pair led_by(size_t mirror) const {
    Pair pair = *this;
    std::swap(pair.paths_[0], pair.paths_[mirror]);
    return pair;
  }

  // As a writer. This also fails if a mirror is left out.
  bool open(store::Store& store, store::Error& error, bool scrubs = false) const;
  // Finds which mirrors count, without changing anything.
  bool look(store::Pairing& pairing, store::Error& error) const;

 private:
  std::array<std::string, 2> paths_;
  Duration wait_;
};

}  // namespace nv::cli
