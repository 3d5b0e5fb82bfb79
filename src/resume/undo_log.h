// The records that take a job's files back to a commit. They lie in the store's directory "undo".
//
// Those of epoch N say what the files were like at snapshot N. There are two logs, for the odd epochs and the
// even, because one snapshot is still being committed while the program changes files after it.
#pragma once

#include <sys/stat.h>

#include "os/clock.h"
#include "os/file.h"
#include "os/memory.h"

namespace nv::resume {

enum class Undo : uint8_t {
  kSpawned,  // Neither of these two has anything to take back. The first has no path.
  kOpen,     // The file may be written through a mapping, or by a child.
  kSize,     // It was `number` bytes long.
  kBytes,    // It had the data at the offset `number`.
  kCreated,
  kRemoved,           // It is kept as the stash `number`.
  kRemovedNew,        // The epoch had made it. An empty one stands in, since earlier records look for it.
  kRemovedLink,       // The data are its target.
  kRemovedDirectory,  // `number` is its mode.
  kRenamed,           // The data are its portable path from before.
};

// A file that the job has removed, kept in the same directory.
struct Stash {
  uint64_t epoch;
  uint64_t number;  // 0 for none.

  // The one that is another name of this file.
  static Stash find(const struct stat& status);
  os::Text name() const { return os::Text::of(epoch, ".", number); }
  os::Text path() const;
};

struct UndoRecord {
  Undo kind;
  std::string_view path;  // Portable, or the name of a stash.
  uint64_t number = 0;
  std::string_view data = {};
  Duration modified = {};  // With kSize.

  bool changes_names() const { return kind >= Undo::kCreated; }
};

class UndoLog {
 public:
  // Both end the program if they fail, which leaves the job as it was last committed.
  static void open_all(bool empties);
  void append(const UndoRecord& record, uint64_t epoch);
  void sync() const;
  // Makes the names that open_all() created durable.
  static void sync_directory();
  static bool has_directory();

  static UndoLog& of(uint64_t epoch);
  static void close_all();
  static void remove_directory();

  // Gives the offset of each intact record of the epoch.
  void find_records(uint64_t epoch, os::Array<size_t>& offsets) const;
  // The record lasts until the buffer is used again.
  UndoRecord read(size_t offset, os::Array<char>& buffer, bool with_data) const;
  // Drops the records from an offset on.
  void cut(size_t offset);

 private:
  os::File file_;
  std::atomic<size_t> size_{0};
};

os::Text located(const UndoRecord& record);

}  // namespace nv::resume
