#include "cli/whole_copy.h"

#include <filesystem>
#include <memory>

#include "store/holds/restore.h"

namespace nv::cli {
namespace {

namespace fs = std::filesystem;

void add_differing_pages(const store::Snapshot& a, const store::Snapshot& b, store::PageRuns& pages) {
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    ByteRange left{used_part(a, area).begin, std::max(used_part(a, area).end, used_part(b, area).end)};
    while (!left.empty() && (left.begin = std::min(a.next_data(left), b.next_data(left))) < left.end) {
      const ByteRange run = ByteRange::sized(left.begin, Run::kMostPages * kPageSize) & left;
      const size_t count = run.size() / kPageSize;
      if (!have_same_pages(a, run.begin, b, run.begin, count)) pages.add(store::page_of(run.begin), count);
      left.begin = run.end;
    }
  }
}

bool give_state(const std::string& path, const store::Snapshot& wanted, store::Error& error) {
  store::PageRuns pages;
  const auto find = [&](const store::Snapshot& found) {
    add_differing_pages(wanted, found, pages);
    return true;
  };
  const auto store = std::make_unique<store::Store>();
  return read_consistently(path, error, find) && store->open(path.c_str(), {store::Access::kUpdate}, error) &&
         store::overwrite(*store, wanted, pages, error);
}

// The store goes through their states and back, so that they share pages as they did.
bool add_snapshots(const std::string& path, const std::vector<SnapshotSource>& sources, store::Error& error) {
  const store::Place place{path.c_str()};
  std::string own_name = "newest";
  const auto is_taken = [&](const SnapshotSource& source) { return source.snapshot.name.data() == own_name; };
  while (std::ranges::any_of(sources, is_taken)) own_name += '-';
  if (!store::take_snapshot(place, own_name.c_str(), error)) return false;
  for (const auto& [from, snapshot] : sources) {
    const auto state = std::make_unique<store::Snapshot>();
    const bool is_held = state->hold(from.c_str(), {snapshot.name.data()}, error);
    if (!is_held && error.code == ENOENT) continue;
    if (!is_held || !give_state(path, *state, error) ||
        !store::take_snapshot(place, snapshot.name.data(), error, snapshot.time)) {
      error.message.add(", in copying the snapshot ", snapshot.name.data());
      return false;
    }
  }
  auto newest = std::make_unique<store::Snapshot>();
  if (!newest->hold(path.c_str(), {own_name.c_str()}, error) || !give_state(path, *newest, error))
    return false;
  newest.reset();
  return store::remove_snapshot(place, own_name.c_str(), error);
}

// The superblock goes last, once the other names are durable.
bool move_files(const fs::path& from, const store::Directory& to, store::Error& error) {
  const auto move = [&](const fs::path& name) {
    std::error_code code;
    fs::rename(from / name, fs::path(to.path().view()) / name, code);
    return to.check(-code.value(), "write", store::FileId::kDirectory, error);
  };
  const fs::path superblock = name_of(store::FileId::kSuperblock);
  for (const fs::directory_entry& entry : std::vector(fs::directory_iterator(from), {})) {
    const fs::path name = entry.path().filename();
    if (name != superblock && name != name_of(store::FileId::kLock) && !move(name)) return false;
  }
  return to.sync(error) && move(superblock) && to.sync(error) && to.sync_parent(error);
}

}  // namespace

bool write_store(store::Directory& directory, const std::function<bool(Copy&)>& fill,
                 const std::vector<SnapshotSource>& sources, store::Error& error) {
  const auto write_newest = [&](store::Directory& into) {
    Copy copy(into);
    return fill(copy) && copy.finish(error);
  };
  if (sources.empty()) return write_newest(directory);
  // Meanwhile it is a store with one old state after another, which must not pass for the copy.
  const std::string path = std::string(directory.path().view()) + "/unfinished";
  store::Directory unfinished;
  if (!open_new_directory(path, unfinished, error)) return false;
  const bool has_newest = write_newest(unfinished);
  unfinished.unlock();
  const bool is_whole =
      has_newest && add_snapshots(path, sources, error) && move_files(path, directory, error);
  unfinished.remove();
  return is_whole;
}

}  // namespace nv::cli
