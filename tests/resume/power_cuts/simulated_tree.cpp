#include "resume/power_cuts/simulated_tree.h"

#include <sys/stat.h>

#include <set>

#include "support/descriptor.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

struct stat link_status(const fs::path& path) {
  struct stat status {};
  or_throw(lstat(path.c_str(), &status), path);
  return status;
}

// The oldest and the newest are the likeliest.
template <class Value>
void settle(std::vector<Value>& history, nv::cli::Random& random) {
  const size_t choices[] = {0, history.size() - 1, random() % history.size()};
  history = {history[choices[random() % std::size(choices)]]};
}

}  // namespace

SimulatedTree::SimulatedTree(const fs::path& root, Choice may_scramble, Choice misses_syncs)
    : may_scramble_(std::move(may_scramble)), misses_syncs_(std::move(misses_syncs)) {
  load(root, root, 0);
  for (Node node = 0; node < files_.size(); ++node) names_.sync(node);
}

void SimulatedTree::load(const fs::path& root, const fs::path& path, uint64_t directory) {
  const struct stat status = link_status(path);
  Operation found;
  found.kind = nodes_by_inode_.contains(status.st_ino) ? Operation::kLink : Operation::kCreate;
  found.path = path.lexically_relative(root);
  found.to = {directory, path.filename()};
  found.inode = status.st_ino;
  found.mode = status.st_mode;
  found.modified = status.st_mtim;
  if (S_ISLNK(status.st_mode)) found.data = fs::read_symlink(path);
  change_names(found);
  if (S_ISREG(status.st_mode)) files_[node_of(status.st_ino)].contents.load(path);
  if (!S_ISDIR(status.st_mode)) return;
  for (const auto& entry : fs::directory_iterator(path)) load(root, entry.path(), status.st_ino);
}

SimulatedTree::Node SimulatedTree::add(const Operation& creation) {
  if (!S_ISREG(creation.mode) && !S_ISDIR(creation.mode) && !S_ISLNK(creation.mode))
    throw std::runtime_error(creation.path + " is a kind of file that is not modelled");
  const Origin origin{creation.path, S_ISDIR(creation.mode)};
  files_.push_back({origin,
                    creation.inode,
                    nv::cli::SimulatedFile(may_scramble_(origin)),
                    creation.data,
                    {creation.mode},
                    {creation.modified}});
  nodes_by_inode_[creation.inode] = files_.size() - 1;
  return files_.size() - 1;
}

SimulatedTree::Node SimulatedTree::node_of(uint64_t inode) const {
  const auto found = nodes_by_inode_.find(inode);
  if (found == nodes_by_inode_.end())
    throw std::runtime_error("no recorded call made the file #" + std::to_string(inode));
  return found->second;
}

std::optional<SimulatedNames::Name> SimulatedTree::name_of(const Operation::Name& name) const {
  if (name.directory == 0) return {};
  return SimulatedNames::Name{node_of(name.directory), name.entry};
}

void SimulatedTree::change_names(const Operation& operation) {
  const Node node = operation.kind == Operation::kCreate ? add(operation) : node_of(operation.inode);
  const auto from = name_of(operation.from);
  const auto to = name_of(operation.to);
  // A rename between two names of one file does nothing.
  const bool is_there = to && names_.table().contains(*to) && names_.table().at(*to) == node;
  if ((from || to) && !is_there) names_.change(from, to, node, describe(operation));
}

void SimulatedTree::sync(Node node, bool with_attributes) {
  File& file = files_[node];
  if (misses_syncs_(file.origin)) return;
  if (file.origin.is_directory) names_.sync(node);
  file.contents.apply({nv::store::Event::kMark, nv::store::EventKind::kSync, {}, 0, 0, 0, 0});
  if (!with_attributes) return;
  file.modes = {file.modes.back()};
  file.times = {file.times.back()};
}

void SimulatedTree::apply(const Operation& operation) {
  if (operation.changes_names()) {
    change_names(operation);
  } else if (operation.kind == Operation::kSyncAll) {
    for (Node node = 0; node < files_.size(); ++node) sync(node, true);
  } else if (operation.is_sync()) {
    sync(node_of(operation.inode), operation.kind == Operation::kSync);
  } else if (operation.kind != Operation::kStep) {
    File& file = files_[node_of(operation.inode)];
    if (operation.kind == Operation::kContents) file.contents.apply(operation.event());
    if (operation.mode != file.modes.back()) file.modes.push_back(operation.mode);
    file.times.push_back(operation.modified);
  }
}

std::vector<std::string> SimulatedTree::cut_power(nv::cli::Random& random) {
  for (File& file : files_) {
    file.contents.cut_power(random);
    settle(file.modes, random);
    settle(file.times, random);
  }
  return names_.cut_power(random);
}

void SimulatedTree::find_paths(Node directory, const fs::path& path, Paths& paths) const {
  for (auto name = names_.table().lower_bound({directory, ""});
       name != names_.table().end() && name->first.directory == directory; ++name) {
    paths.emplace_back(name->second, path / name->first.entry);
    find_paths(name->second, path / name->first.entry, paths);
  }
}

// A tmpfs numbers its files in the order in which they are made, and uses no number twice.
void SimulatedTree::make(const File& file, const fs::path& path) {
  const uint32_t mode = file.modes.back();
  for (;; fs::remove(path)) {
    if (S_ISREG(mode)) or_throw(mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0), path);
    if (S_ISLNK(mode)) fs::create_symlink(file.target, path);
    if (S_ISDIR(mode)) fs::create_directory(path);
    if (link_status(path).st_ino >= file.inode) break;
  }
  if (S_ISREG(mode)) file.contents.save(path);
}

void SimulatedTree::build(const fs::path& root) {
  Paths paths;
  find_paths(0, root, paths);
  std::set<std::pair<uint64_t, Node>> by_inode;
  for (const auto& [node, path] : paths) by_inode.emplace(files_[node].inode, node);
  std::map<Node, fs::path> places;
  for (const auto& [inode, node] : by_inode) {
    places[node] = root / std::to_string(node);
    make(files_[node], places[node]);
  }
  for (const auto& [node, path] : paths) {
    const bool has_its_first_name = places[node] != root / std::to_string(node);
    has_its_first_name ? fs::create_hard_link(places[node], path) : fs::rename(places[node], path);
    places[node] = path;
  }

  places[0] = root;
  nodes_by_inode_.clear();
  for (const auto& [node, path] : places) {
    File& file = files_[node];
    if (!S_ISLNK(file.modes.back())) or_throw(chmod(path.c_str(), file.modes.back() & ALLPERMS), path);
    const timespec times[] = {{0, UTIME_OMIT}, file.times.back()};
    or_throw(utimensat(AT_FDCWD, path.c_str(), &times[0], AT_SYMLINK_NOFOLLOW), path);
    file.inode = link_status(path).st_ino;
    nodes_by_inode_[file.inode] = node;
  }
}

}  // namespace nvtest
