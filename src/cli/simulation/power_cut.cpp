#include "cli/simulation/power_cut.h"

namespace nv::cli {

using store::EventKind;
using store::FileId;

SimulatedStore::SimulatedStore(const std::filesystem::path& store) : exists_durably_(exists(store)) {
  for (size_t number = 0; number < store::kFileCount; ++number) {
    const auto id = static_cast<FileId>(number);
    if (!exists(store / name_of(id))) continue;
    names_[id] = add_file(id);
    files_.back().load(store / name_of(id));
  }
  durable_names_ = names_;
}

// The log holds only the changes to a page of the image, so there a torn write must leave each byte old or
// new.
size_t SimulatedStore::add_file(FileId id) {
  files_.emplace_back(id < FileId::kSpans);
  return files_.size() - 1;
}

void SimulatedStore::Change::apply_to(Names& names) const {
  if (removed) names.erase(*removed);
  if (added) names[*added] = file;
}

void SimulatedStore::apply(const store::Event& event) {
  const auto change = [&](const Change& made) { changes_.emplace_back(made).apply_to(names_); };
  if (event.kind == EventKind::kCreate) return change({{}, event.file, add_file(event.file)});
  if (event.kind == EventKind::kRemove) return change({event.file, {}, 0});
  if (event.kind == EventKind::kRename)
    return change({FileId::kNewSuperblock, event.file, names_.at(FileId::kNewSuperblock)});
  if (const auto name = names_.find(event.file); name != names_.end())
    return files_[name->second].apply(event);
  if (event.kind != EventKind::kSync) return;
  exists_durably_ |= event.file == FileId::kParent;
  if (event.file != FileId::kDirectory) return;
  durable_names_ = names_;
  changes_.clear();
}

SimulatedStore SimulatedStore::after_power_cut(uint64_t seed) const {
  Random random(~seed);
  SimulatedStore after = *this;
  for (const Change& change : std::exchange(after.changes_, {})) {
    if (random() % 2 == 0) change.apply_to(after.durable_names_);
  }
  after.exists_durably_ |= random() % 2 == 0;
  if (!after.exists_durably_) after.durable_names_.clear();
  after.names_ = after.durable_names_;
  for (const auto& [id, file] : after.names_) after.files_[file].cut_power(random);
  return after;
}

void SimulatedStore::save(const std::filesystem::path& store) const {
  remove_all(store);
  create_directories(store);
  for (const auto& [id, file] : names_) files_[file].save(store / name_of(id));
}

}  // namespace nv::cli
