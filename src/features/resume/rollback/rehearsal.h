// Trying a rollback out without changing the job's files.
//
// A file's earlier histories can be judged only once its later ones have been taken back. So that is done to
// a copy in the store, which has only the part of the file that has been needed. Names change only in memory.
#pragma once

#include "features/resume/rollback/history.h"
#include "os/hash_map.h"

namespace nv::resume {

class Rehearsal : os::Pinned {
 public:
  Rehearsal();
  ~Rehearsal() { remove_copies(); }
  static void remove_copies();

  // The steps, from the last to the first. The second refuses to go on if the rollback would.
  void take_back(const UndoRecord& record, uint64_t epoch);
  void take_back(const UndoRecord& first, const UndoLog& log, std::span<const size_t> history,
                 const Circumstances& circumstances, Treatment treatment);

  // A file that has what the absolute path would have by now, from that offset on. Empty if it would lead
  // to no regular file.
  os::Text file_at(const os::Text& path, size_t from);

 private:
  // What a name leads to: the offset in `places_` of the path that has it at present, or of a mark for what
  // has none.
  using Node = size_t;
  struct Copy {
    uint64_t number;  // 0 for none.
    size_t filled_from;
  };

  Node add_node(std::string_view place);
  // The reference lasts until the next call.
  Node& node_at(const os::Text& path);
  bool exists(Node node) const;
  // Makes one if there is none, and fills it.
  os::Text copy_of(const os::Text& path, size_t from);

  os::ScopedArray<char> places_;
  os::HashMap<Node> nodes_;   // By their directory's node and their name.
  os::HashMap<Copy> copies_;  // By inode.
  uint64_t copy_count_ = 0;
};

}  // namespace nv::resume
