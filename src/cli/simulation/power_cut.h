// A store's directory on the simulated medium, and what a power failure makes of it.
//
// Of what was not synced, or flushed and fenced, each sector or cache line comes back in any state that it
// has had since, or torn between two of them at any byte. A file comes back with any size that it has had
// since. Each unsynced change to the directory, and the directory itself, may vanish. What a failed sync did
// not write, no later one does.
#pragma once

#include <optional>

#include "cli/simulation/simulated_file.h"

namespace nv::cli {

class SimulatedStore {
 public:
  // Takes what is there, if anything, as durable.
  explicit SimulatedStore(const std::filesystem::path& store);

  // The event must outlive this object and its copies.
  void apply(const store::Event& event);
  SimulatedStore after_power_cut(uint64_t seed) const;

  // Replaces the directory with what a program would find.
  void save(const std::filesystem::path& store) const;

 private:
  // For each name, an index into `files_`.
  using Names = std::map<std::string, size_t>;
  struct Change {
    std::optional<std::string> removed;
    std::optional<std::string> added;
    size_t file;

    void apply_to(Names& names) const;
  };

  size_t add_file(store::FileId id);

  std::vector<SimulatedFile> files_;
  Names names_;
  Names durable_names_;
  std::vector<Change> changes_;
  bool exists_durably_;
};

}  // namespace nv::cli
