// The files whose contents are in persistent memory now. For the files of this folder.
#pragma once

#include <optional>

#include "features/files/segments.h"
#include "features/files/stored/claim.h"
#include "features/files/stored/record.h"
#include "os/pinned.h"
#include "os/range.h"
#include "process/self.h"

namespace nv::files {

// All that follows needs one, except where it says otherwise. No snapshot is taken while one exists, so what
// a system call does to a file commits whole. Processes that share files take turns too.
class FilesGuard : os::Pinned {
 public:
  FilesGuard();
  ~FilesGuard();

 private:
  process::RuntimeScope scope_;
  bool has_sharers_ = false;
};

constexpr size_t kMostFiles = 512;
// A program that opens a file holds its claim for a moment, to see whether it is free.
constexpr Duration kLongestProbe = 200ms;

struct ManagedFile {
  Address object = 0;  // Where its copy starts, or 0 if the slot is free.
  Listing* listing = nullptr;
  size_t room = 0;
  Inode inode;
  os::File place;  // O_PATH.
  os::File claim;
  uint64_t changes = 0;  // Counts the calls that could change it, mmap among them.
  bool may_be_idle = false;
  bool is_leaving = false;  // A thread is writing it back.

  store::SegmentId segment() const { return file_segment_at(object)->id; }
  ByteRange contents() const { return Layout(object, room).contents(); }
  // Makes the thread see what others have done to it, and depend on that.
  Record& record() const;
  // Lets others see what this thread has done.
  void publish() const;
  // The thread has let go of a mapping or a descriptor.
  void note_release() {
    may_be_idle = true;
    publish();
  }
  // It has changed the record.
  void note_change() {
    ++changes;
    publish();
  }

  // Returns 0 or an error. Growing adds zeros.
  long resize(size_t size);
  // Both return the count, or an error.
  long write(size_t offset, Address from, size_t size);
  long read(size_t offset, Address to, size_t size) const;
  void zero(ByteRange offsets);
};

// Visits ranges that cover all but the holes of a part of a copy. A page that a thread has written to is no
// hole, even before it is published.
template <class Visit>
void for_each_data(ByteRange range, Visit visit) {
  // Finding where data end takes as long as they are, even beyond the range.
  const auto next = range.size() > 16 * kMiB ? next_data_in_file_segment : from_next_data_in_file_segment;
  for (ByteRange data{0, range.begin}; !(data = next({data.end, range.end})).empty();) visit(data);
}

// These three need no guard.
bool holds_any();
uint64_t count_drops();
// Whether this is a forked child, which shares the files that its parent held.
bool are_parents();

// Free slots included.
std::span<ManagedFile> managed_files();
ManagedFile* find_managed(Inode inode);
ManagedFile* find_managed(Address address);

// Copies the file into persistent memory, with room for `needed` bytes at least. The store must be attached.
// `place` is the range of the segment that it must get, if any.
ManagedFile* take(int descriptor, const struct stat& status, size_t needed, store::Error& error,
                  ByteRange place = {});
// The file on the disk must be up to date, and the store must know so durably.
void drop(ManagedFile& file);
// For a child, which has finished with a file whose owner has gone.
void forget(ManagedFile& file);

struct Opening {
  ManagedFile* file;  // Null if the descriptor is of something else.
  int flags;
};
Opening opening_of(int descriptor);
// These two need no guard. The first may say yes wrongly. The second is for when their meaning changes.
bool may_be_managed(int descriptor);
void forget_descriptors(unsigned first, unsigned last);

// In a forked child: shares a file that its parent has taken since the fork. Returns false if there is no
// such.
bool borrow_late(Inode inode);

// uses.cpp: the program's mappings and descriptors of managed files. All of this needs a FilesGuard.

// Mappings are all views of the one copy, so they may overlap. The first two return false if there are too
// many.
bool note_mapping(ByteRange range);
bool note_unmapping(ByteRange range);
bool is_mapped(ByteRange range);
// Whether the program has any descriptor of it.
bool is_open(Inode inode);

// Closing any descriptor of a file releases all the record locks that the process has on it. So a file that
// the program still has open is written back through the program's own, where that will do.
class OwnDescriptor : os::Pinned {
 public:
  explicit OwnDescriptor(Inode inode);
  ~OwnDescriptor();

  // Null if there is none.
  os::File* file() { return file_.is_open() ? &file_ : nullptr; }

 private:
  os::DescriptorSlot slot_;
  os::File file_;
  long position_ = 0;
};

}  // namespace nv::files
