// The records that take a job's files back to a commit. They lie in the store's directory "undo".
//
// Those of epoch N say what the files were like at snapshot N, and what the job has done to them since. There
// are two logs, for the odd epochs and the even, because one snapshot is still being committed while the
// program changes files after it. A third log says how far a rollback has come, and a fourth is that of
// unclaimed.h.
#pragma once

#include <sys/stat.h>

#include "features/resume/undo/sample.h"
#include "features/resume/undo/stash.h"
#include "os/clock.h"
#include "os/files/file.h"
#include "os/memory.h"
#include "os/text.h"

namespace nv::resume {

enum class Undo : uint8_t {
  // These have no path.
  kFiller,
  kSpawned,
  kLease,  // Until `time`, the job may change files on the boot `number`; see recording.h. `serial` may be
           // the time of the epoch's snapshot.
  kCancelled,  // The call failed that the records from the offset `number` up to `serial` went before.
  kStep,       // In the third log; see rollback.cpp.

  // Nor have these, which belong to the history `serial`; see history.h.
  kBytes,       // The file had the data at the offset `number`.
  kHole,        // It had zeros from the offset `number` up to the one in the data.
  kRun,         // The data are a Run, which replaces an earlier one with the same `number`.
  kShared,      // Another program has written the file, which is mapped, and shows the inode `number`.
  kUnrecorded,  // From here on, the job does not wait for runs to be durable.
  kRecorded,    // The runs are all that it has written, and from here on it waits again.

  kUnclaimed,  // In the fourth log: the file had the data at the offset `number`.
  kGiven,      // A run since the commit was given this file to write.
  kUnseen,     // The job has made a change that cannot be taken back. The data say why.

  // These two begin the history `serial`.
  kContents,  // It had `number` bytes, and was modified at `time`. The data are a Sample of the last write.
  kCreatedFile,

  kCreated,
  kRemoved,      // It is kept as the stash `number`.
  kRemovedNew,   // The epoch had made it. An empty one stands in, since earlier records look for it.
  kRemovedLink,  // The data are its target.
  kRemovedNode,  // A directory, a FIFO or a socket, with the mode `number`.
  kRenamed,      // The data are its portable path from before, and `number` is its inode.

  kMode,          // It was `number`.
  kOwner,         // `number` has the user in its high half, and the group.
  kTimes,         // It was modified at `time`, and accessed at `number`.
  kExtendedName,  // The data are an attribute's name, a zero, and if `number` is 1, the value that it had.
  kInodeFlags,    // They were `number`.
};

// Bytes in a row that the job has written.
struct Run {
  ByteRange range;
  bool is_appended;
  bool follows_others;  // Another writer has appended since the job's last write.
  bool has_shrunk;      // The job has made the file shorter, in this run or an earlier one.
  Sample written;       // All of them if they were appended, and otherwise the last write that has returned.
  Sample pending;       // A write at the end that has yet to return, at the least offset that it can have.
  size_t file_size;     // The most that the job has made it.
};

struct UndoRecord {
  Undo kind;
  std::string_view path = {};  // Portable, or the name of a stash.
  uint64_t number = 0;
  std::string_view data = {};
  Duration time = {};
  uint64_t serial = 0;
  bool is_exclusive = false;  // In the first record of a history: the job has made or emptied the file.

  bool begins_history() const { return kind == Undo::kContents || kind == Undo::kCreatedFile; }
  bool changes_names() const { return kind >= Undo::kCreatedFile && kind <= Undo::kRenamed; }
  bool changes_attributes() const { return kind >= Undo::kMode; }

  template <class T>
  T data_as() const {
    T item{};
    std::memcpy(static_cast<void*>(&item), data.data(), std::min(sizeof item, data.size()));
    return item;
  }
};

template <class T>
std::string_view bytes_of(const T& item) {
  return {reinterpret_cast<const char*>(&item), sizeof item};
}

class UndoLog {
 public:
  static UndoLog& of(uint64_t epoch);
  static os::Text path_of(uint64_t epoch);
  // The copy that is kept of an earlier one, for reading; see kept_record.h. It lasts until another is asked
  // for, and is null if there is none.
  static const UndoLog* of_kept(uint64_t epoch);
  static UndoLog& of_rollback();
  static UndoLog& of_unclaimed();

  // All that write end the program if they fail, which leaves the job as it was last committed.
  // With `empties`, only the fourth keeps its records, and nothing stays of the present epoch or later ones.
  static void open_all(bool empties);
  static void close_all();
  // From now on, the replica gets all that the store does. Nothing may be logged meanwhile.
  static void mirror_all();
  // Whether it still does.
  static bool is_mirrored();

  // Both return the record's offset. The second overwrites the one of the same size at `offset`, unless that
  // has been synced: a torn write must damage nothing that was durable.
  size_t append(const UndoRecord& record, uint64_t epoch);
  size_t amend(size_t offset, const UndoRecord& record, uint64_t epoch);
  void sync();
  bool is_synced() const { return synced_ == size_; }
  size_t size() const { return size_; }
  // Drops the records from an offset on.
  void cut(size_t offset);

  // The record lasts until the buffer is used again.
  UndoRecord read(size_t offset, os::Array<char>& buffer) const;

  // Reads the records of an epoch in order.
  class Cursor {
   public:
    // With `verifies`, it stops at one that is torn, on the strength of which nothing was done.
    Cursor(const UndoLog& log, uint64_t epoch, bool verifies, size_t offset = 0)
        : log_(log), epoch_(epoch), end_(log.size_), verifies_(verifies), next_(offset) {}

    // The record lasts until the next call.
    std::optional<UndoRecord> next();
    // Of the record that was last returned, and of what follows it.
    size_t offset() const { return offset_; }
    size_t next_offset() const { return next_; }

   private:
    const char* fetch(size_t size);

    const UndoLog& log_;
    uint64_t epoch_;
    size_t end_;
    bool verifies_;
    size_t offset_ = 0;
    size_t next_;
    ByteRange buffered_;
    os::ScopedArray<char> buffer_;
  };

 private:
  size_t write(size_t offset, const UndoRecord& record, uint64_t epoch) const;
  // `change` returns 0 or an error.
  template <class Change>
  void change_both(Change change) const;

  os::File file_;
  os::File mirror_;
  std::atomic<size_t> size_{0};
  std::atomic<size_t> synced_{0};
};

os::Text located(const UndoRecord& record);

// undo_directory.cpp: the directory "undo" of a job's store, which has the undo logs and the stashes, and its
// mirror in the replica.
//
// A mirror that has its name is whole: it has all that was synced in the store's. It gets its name last, and
// loses it first.

// `side` is the store or the replica.
os::Text undo_directory(const os::Text& side);
// The store's inode, which a copy of the store does not have; or 0 if there is none.
ino_t undo_directory_inode();
// Makes the names of the store's logs durable. Returns 0 or an error.
long sync_undo_directory();
// Their stashes, and all else that is kept of them, but for the map of the commit that the first began at.
void discard_epochs(ByteRange epochs);
// A directory that has only files.
void remove_flat(const os::Text& directory);
// Once the logs are closed.
void remove_undo_directories();

// Gives a store that has lost its own the mirror's contents, and refuses to go on if there is none.
void recover_undo_directory();

// Whether the mirror is being kept up.
bool has_mirror();
// Makes one, unless the replica has it already. Nothing may be logged meanwhile. Returns has_mirror().
bool start_mirror();
void drop_mirror();
// The job goes on without the mirror if this is an error.
void check_mirror(long result);

}  // namespace nv::resume
