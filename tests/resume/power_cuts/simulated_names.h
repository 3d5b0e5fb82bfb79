// The names in a tree of directories, and which of them a power failure leaves.
//
// A change is durable once a directory that it touches has been synced. Any other may vanish or stay, and a
// rename does so whole. One that stays keeps those with it that it could not have been made without:
//   - earlier changes to the same names;
//   - if it removes or replaces a directory, those that emptied it;
//   - if it moves something to another directory, those that gave that directory its path.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/simulation/simulated_file.h"

namespace nvtest {

class SimulatedNames {
 public:
  // A file, directory or symbolic link.
  using Node = size_t;
  struct Name {
    Node directory;
    std::string entry;

    auto operator<=>(const Name&) const = default;
  };
  using Table = std::map<Name, Node>;

  const Table& table() const { return present_; }

  // The label is what cut_power() calls the change.
  void change(const std::optional<Name>& removed, const std::optional<Name>& added, Node node,
              std::string label);
  void sync(Node directory);
  // Returns the changes that vanished.
  std::vector<std::string> cut_power(nv::cli::Random& random);

 private:
  struct Change {
    std::optional<Name> removed;
    std::optional<Name> added;
    Node node;
    std::string label;
    std::vector<size_t> needs = {};  // Earlier changes.
    bool stays = false;

    bool touches(Node directory) const;
    void apply_to(Table& table) const;
  };

  std::vector<Node> path_to(Node directory) const;
  bool needs(const Change& change, const Change& earlier, const std::vector<Node>& new_path) const;
  void keep(size_t index);

  Table present_;
  Table first_;  // Before `changes_`.
  std::vector<Change> changes_;
};

}  // namespace nvtest
