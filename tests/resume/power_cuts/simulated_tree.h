// A tree of files on a medium that keeps no more than POSIX promises.
//
// Contents fare as tool/simulated_file.h says, and names as simulated_names.h does: syncing a file does not
// make its name durable. A mode or a time comes back as any that it has been since the last fsync, whatever
// became of the contents, and fdatasync does nothing for them.
#pragma once

#include <functional>

#include "resume/power_cuts/operation.h"
#include "resume/power_cuts/simulated_names.h"

namespace nvtest {

class SimulatedTree {
 public:
  // Where a file was made, from the root.
  struct Origin {
    std::filesystem::path path;
    bool is_directory;
  };
  using Choice = std::function<bool(const Origin&)>;

  // Takes what is there as durable. Syncs do nothing for the files that `misses_syncs` chooses.
  SimulatedTree(const std::filesystem::path& root, Choice may_scramble, Choice misses_syncs);

  // The operation must outlive this object and its copies.
  void apply(const Operation& operation);
  // Returns the changes to names that vanished.
  std::vector<std::string> cut_power(nv::cli::Random& random);

  // Fills an empty directory. Later operations must be those of a run there. On a tmpfs that has just been
  // mounted, the files keep their inode numbers.
  void build(const std::filesystem::path& root);

 private:
  using Node = SimulatedNames::Node;
  using Paths = std::vector<std::pair<Node, std::filesystem::path>>;
  struct File {
    Origin origin;
    uint64_t inode;
    nv::cli::SimulatedFile contents;
    std::string target;
    // From the durable one to the present one.
    std::vector<uint32_t> modes;
    std::vector<timespec> times;
  };

  Node add(const Operation& creation);
  void load(const std::filesystem::path& root, const std::filesystem::path& path, uint64_t directory);
  Node node_of(uint64_t inode) const;
  std::optional<SimulatedNames::Name> name_of(const Operation::Name& name) const;
  void change_names(const Operation& operation);
  void sync(Node node, bool with_attributes);
  void find_paths(Node directory, const std::filesystem::path& path, Paths& paths) const;
  static void make(const File& file, const std::filesystem::path& path);

  Choice may_scramble_;
  Choice misses_syncs_;
  std::vector<File> files_;  // The first is the root.
  std::map<uint64_t, Node> nodes_by_inode_;
  SimulatedNames names_;
};

}  // namespace nvtest
