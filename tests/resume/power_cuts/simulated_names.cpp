#include "resume/power_cuts/simulated_names.h"

#include <algorithm>
#include <utility>

namespace nvtest {

bool SimulatedNames::Change::touches(Node directory) const {
  return (removed && removed->directory == directory) || (added && added->directory == directory);
}

void SimulatedNames::Change::apply_to(Table& table) const {
  if (removed) table.erase(*removed);
  if (added) table[*added] = node;
}

std::vector<SimulatedNames::Node> SimulatedNames::path_to(Node directory) const {
  std::vector<Node> path{directory};
  for (;;) {
    const auto name = std::ranges::find(present_, path.back(), &Table::value_type::second);
    if (name == present_.end()) return path;
    path.push_back(name->first.directory);
  }
}

bool SimulatedNames::needs(const Change& change, const Change& earlier,
                           const std::vector<Node>& new_path) const {
  for (const std::optional<Name>* name : {&change.removed, &change.added}) {
    if (*name && (*name == earlier.removed || *name == earlier.added)) return true;
  }
  const auto lost = present_.find(change.added ? *change.added : *change.removed);
  if (lost != present_.end() && earlier.touches(lost->second)) return true;
  return std::ranges::count(new_path, earlier.node) != 0;
}

void SimulatedNames::change(const std::optional<Name>& removed, const std::optional<Name>& added, Node node,
                            std::string label) {
  Change made{removed, added, node, std::move(label)};
  const bool moves = removed && added && removed->directory != added->directory;
  const std::vector<Node> new_path = moves ? path_to(added->directory) : std::vector<Node>();
  for (size_t index = 0; index < changes_.size(); ++index) {
    if (!changes_[index].stays && needs(made, changes_[index], new_path)) made.needs.push_back(index);
  }
  made.apply_to(present_);
  changes_.push_back(std::move(made));
}

void SimulatedNames::keep(size_t index) {
  if (std::exchange(changes_[index].stays, true)) return;
  for (const size_t earlier : changes_[index].needs) keep(earlier);
}

void SimulatedNames::sync(Node directory) {
  for (size_t index = 0; index < changes_.size(); ++index) {
    if (changes_[index].touches(directory)) keep(index);
  }
}

// As a journal would, it keeps the changes up to some point. But one in `odds` has the other fate.
std::vector<std::string> SimulatedNames::cut_power(nv::cli::Random& random) {
  std::vector<size_t> in_doubt;
  for (size_t index = 0; index < changes_.size(); ++index) {
    if (!changes_[index].stays) in_doubt.push_back(index);
  }
  const size_t points[] = {0, in_doubt.size(), random() % (in_doubt.size() + 1)};
  const size_t point = points[random() % std::size(points)];
  constexpr uint64_t kOdds[] = {0, 2, 2, 6};
  const uint64_t odds = kOdds[random() % std::size(kOdds)];
  for (size_t place = 0; place < in_doubt.size(); ++place) {
    const bool is_exception = odds != 0 && random() % odds == 0;
    if ((place < point) != is_exception) keep(in_doubt[place]);
  }

  std::vector<std::string> vanished;
  for (const Change& change : std::exchange(changes_, {})) {
    if (change.stays) {
      change.apply_to(first_);
    } else {
      vanished.push_back(change.label);
    }
  }
  present_ = first_;
  return vanished;
}

}  // namespace nvtest
