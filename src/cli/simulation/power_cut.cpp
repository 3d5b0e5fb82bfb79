#include "cli/simulation/power_cut.h"

#include "store/holds/format.h"

namespace nv::cli {

using store::EventKind;
using store::FileId;

SimulatedStore::SimulatedStore(const std::filesystem::path& store) : exists_durably_(exists(store)) {
  const auto load = [&](const std::string& name, FileId id) {
    names_[name] = add_file(id);
    files_.back().load(store / name);
  };
  for (size_t number = 0; number < store::kFileCount; ++number) {
    if (exists(store / store::kFileNames[number]))
      load(store::kFileNames[number], static_cast<FileId>(number));
  }
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(store, missing)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(store::kSnapshotPrefix) && !names_.contains(name)) load(name, FileId::kNewSnapshot);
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
  const auto rename = [&](const std::string& from, const std::string& to) {
    if (names_.contains(from)) change({from, to, names_.at(from)});
  };
  const auto carried_name = [&] {
    return std::string(reinterpret_cast<const char*>(&event + 1), event.size);
  };
  if (event.file > FileId::kParent) return;
  const std::string own = name_of(event.file);
  if (event.kind == EventKind::kCreate) return change({{}, own, add_file(event.file)});
  if (event.kind == EventKind::kRemove) return change({own, {}, 0});
  if (event.kind == EventKind::kRename) return rename(name_of(FileId::kNewSuperblock), own);
  if (event.kind == EventKind::kPublish) return rename(own, carried_name());
  if (event.kind == EventKind::kWithdraw) return rename(carried_name(), own);
  if (const auto name = names_.find(own); name != names_.end()) return files_[name->second].apply(event);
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
  for (const auto& [name, file] : after.names_) after.files_[file].cut_power(random);
  return after;
}

void SimulatedStore::save(const std::filesystem::path& store) const {
  remove_all(store);
  create_directories(store);
  for (const auto& [name, file] : names_) files_[file].save(store / name);
}

}  // namespace nv::cli
