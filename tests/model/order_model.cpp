#include "model/order_model.h"

#include <algorithm>
#include <memory>

#include "support/files.h"

namespace nvtest {
namespace {

std::string name_of_deed(size_t number) {
  char name[40];
  snprintf(name, sizeof name, DEED_NAME, number);
  return name;
}

uint64_t size_of_block(const deed& deed) { return deed.address + deed.words * sizeof(uint64_t) - deed.block; }

}  // namespace

OrderModel::OrderModel(const std::string& history_file) {
  const auto history = std::make_unique<chronicle>();
  read_file(history_file).copy(reinterpret_cast<char*>(history.get()), sizeof(chronicle));
  created_at_ = history->created_at;
  deeds_.assign(history->deeds, history->deeds + history->last_deed + 1);
  acknowledgements_.assign(history->acknowledgements,
                           history->acknowledgements + history->acknowledgement_count);
  for (deed& deed : deeds_) {
    if (history->may_be_split[deed.region] != 0) deed.region = 0;
    if (deed.raises != 0) raised_[deed.address].insert({0, deed.value});
    std::vector<uint64_t>& words = words_.emplace_back(deed.words);
    for (size_t i = 0; i < words.size(); ++i) words[i] = deed_word(deed.value, i);
  }
}

OrderModel::Fate OrderModel::fate_as_found(size_t number, const Contents& contents) const {
  const deed& deed = deeds_[number];
  if (deed.names != 0) return contents.names.contains(name_of_deed(deed.names)) ? Fate::kKept : Fate::kLost;
  uint64_t found[MOST_DEED_WORDS];
  contents.read(deed.address, found, deed.words * sizeof(uint64_t));
  if (deed.raises != 0) return found[0] >= deed.value ? Fate::kKept : Fate::kLost;
  const uint64_t* written = words_[number].data();
  size_t same = 0;
  for (size_t i = 0; i < deed.words; ++i) same += found[i] == written[i] ? 1 : 0;
  return same == deed.words ? Fate::kKept : same == 0 ? Fate::kLost : Fate::kTorn;
}

// A deed that has been replaced leaves nothing to see, and so counts as kept: what it needed is then checked
// too. It may have been recorded after the deed that replaced its block, so those in blocks come last.
OrderModel::Fates OrderModel::fates_in(const Contents& contents) const {
  Fates fates(deeds_.size(), Fate::kLost);
  for (const bool is_within : {false, true}) {
    for (size_t number = deeds_.size() - 1; number > 0; --number) {
      const deed& deed = deeds_[number];
      if ((deed.within != 0) != is_within) continue;
      const uint64_t replaced_by = is_within ? deeds_[deed.within].replaced_by : deed.replaced_by;
      fates[number] = fates[replaced_by] != Fate::kLost ? Fate::kKept : fate_as_found(number, contents);
    }
  }
  return fates;
}

size_t OrderModel::missing_from(const past& past, const Fates& fates) {
  for (const uint64_t number : past.deeds) {
    if (number != 0 && fates[number] != Fate::kKept) return number;
  }
  return 0;
}

std::string OrderModel::describe(size_t number, const Fates& fates) const {
  constexpr const char* kFateNames[] = {"lost", "torn", "kept"};
  const deed& deed = deeds_[number];
  char text[200];
  snprintf(text, sizeof text, "the %s deed %zu (thread %lu, region %lu, %s %lu words at %#lx)",
           kFateNames[static_cast<size_t>(fates[number])], number, deed.actor, deed.region,
           deed.raises != 0  ? "raising"
           : deed.names != 0 ? "naming"
           : deed.block != 0 ? "allocating"
                             : "writing",
           deed.words, deed.address);
  return text;
}

std::string OrderModel::judge_order(const Fates& fates) const {
  std::vector<size_t> witnesses(MOST_DEEDS);  // For each region, a deed of which something is there.
  for (size_t number = 1; number < deeds_.size(); ++number) {
    if (fates[number] == Fate::kLost) continue;
    if (deeds_[number].region != 0) witnesses[deeds_[number].region] = number;
    if (const size_t missing = missing_from(deeds_[number].needs, fates))
      return describe(number, fates) + " came after " + describe(missing, fates);
  }
  for (size_t number = 1; number < deeds_.size(); ++number) {
    const size_t witness = witnesses[deeds_[number].region];
    if (witness != 0 && fates[number] != Fate::kKept)
      return "one region has " + describe(witness, fates) + " and " + describe(number, fates);
  }
  return "";
}

std::string OrderModel::judge_blocks(const Contents& contents, const Fates& fates) const {
  std::map<uint64_t, uint64_t> leaked = contents.blocks;
  decltype(contents.names) names;
  for (size_t number = 1; number < deeds_.size(); ++number) {
    const deed& deed = deeds_[number];
    if (deed.names != 0 && fates[number] == Fate::kKept)
      names[name_of_deed(deed.names)] = {deeds_[deed.names].block, size_of_block(deeds_[deed.names])};
    if (deed.block == 0 || fates[deed.freed_by] != Fate::kLost) continue;
    const bool is_lost = fates[number] == Fate::kLost;
    const bool may_be_cut_off = deed.region == 0 && missing_from(deed.needs, fates) == 0;
    if (!is_lost || may_be_cut_off) leaked.erase(deed.block);
    if (is_lost || fates[deed.replaced_by] != Fate::kLost) continue;
    const auto found = contents.blocks.find(deed.block);
    if (found == contents.blocks.end() || found->second < size_of_block(deed))
      return "the block of " + describe(number, fates) + " is not allocated";
  }
  if (names != contents.names) return "the names are not those of the blocks that were filled";
  return leaked.empty() ? "" : "the block at " + std::to_string(leaked.begin()->first) + " has leaked";
}

std::string OrderModel::judge(const Contents& contents, uint64_t trace_size, bool exited) const {
  if (contents.world == 0) return "the world was promised, and is lost";
  for (const auto& [address, values] : raised_) {
    uint64_t found = 0;
    contents.read(address, &found, sizeof found);
    if (!values.contains(found))
      return "the word at " + std::to_string(address) + " never held " + std::to_string(found);
  }
  const Fates fates = fates_in(contents);
  for (const acknowledgement& acknowledgement : acknowledgements_) {
    const size_t missing = missing_from(acknowledgement.past, fates);
    if (missing != 0 && acknowledgement.trace_size <= trace_size)
      return describe(missing, fates) + " was acknowledged";
  }
  for (size_t number = 1; exited && number < deeds_.size(); ++number) {
    if (fates[number] != Fate::kKept) return "a clean exit left " + describe(number, fates);
  }
  const std::string wrong = judge_order(fates);
  return wrong.empty() ? judge_blocks(contents, fates) : wrong;
}

}  // namespace nvtest
