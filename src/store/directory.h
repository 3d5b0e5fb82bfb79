// The store's directory: its locks, its superblock, and which files are ours.
#pragma once

#include <optional>

#include "os/clock.h"
#include "os/files/file.h"
#include "store/error.h"
#include "store/format.h"
#include "store/writer_lock.h"

namespace nv::store {

enum class Access : uint8_t {
  kRead,    // Takes no writer's lock, and opens the files for reading.
  kUpdate,  // Of a store that exists.
  kCreate,  // A missing or empty directory becomes a store.
  // A new store on the directory's file system. Its files have no names, so it needs no lock, and goes when
  // it is closed. Without a path, it is in memory.
  kTemporary,
  kInMemory,  // The same, in memory. The path only names it.
};

class Directory {
 public:
  // Takes the writer's lock, waiting up to `wait` for another to go. `tap`, if any, sees all the files'
  // calls.
  bool open(const char* path, Access access, Duration wait, os::Tap* tap, Error& error);
  bool is_open() const { return directory_.is_open(); }
  void close();
  // Lets another writer in. Nothing may be written through this one any more.
  void unlock() const { lock_.release(); }
  // Fails if another writer has had the lock since this one took it, as after a lost NFS lease.
  bool check_lock(Error& error) const;
  // If the directory has been removed, makes an empty one in its place. If the lock's file has, locks a new
  // one.
  bool make_again(Error& error);
  // Deletes the files that a store has, and then the directory if that leaves it empty.
  void remove() const;
  void remove_file(FileId file) const;

  // This group is for the files that have no FileId. Those that return a number give 0 or an error.
  template <class Visit>
  long for_each_name(Visit visit) const {
    revalidate(directory_);
    const long result = directory_.call(SYS_lseek, 0, SEEK_SET);
    return result != 0 ? result : directory_.for_each_entry(visit);
  }
  bool has_named(const char* name) const;
  long open_named(const char* name, os::File& file) const;
  long rename(const char* from, const char* to) const;
  long remove_named(const char* name) const { return directory_.call(SYS_unlinkat, name, 0); }

  const os::Text& path() const { return path_; }
  bool is_at(const char* path) const;
  os::Text real_path() const { return directory_.real_path(); }
  void fix_descriptors() const;
  bool is_empty() const;
  bool has_file(FileId file) const;
  // Whether the name still leads to the open file.
  bool still_has(FileId id, const os::File& file) const;
  bool has_writer() const;
  uint64_t free_space() const { return directory_.free_space(); }
  dev_t device() const;
  // Whether its files take memory and not disk.
  bool is_in_memory() const;

  // A reader asks the writer to leave the image alone for a while. The writer may decline.
  void pin() const;
  void unpin() const;
  bool is_pinned() const;

  // This group is defined in superblock.cpp.
  const Superblock& superblock() const { return superblock_; }
  // Fails with ENOENT if there is none.
  bool read_superblock(Error& error);
  // Whether, when it was read, its copies were both intact; and whether they were also the same.
  bool both_copies_intact() const { return intact_copies_ == 2; }
  bool copies_agree() const { return copies_agree_; }
  // Durable on return. Either copy alone is then enough.
  bool write_superblock(const Superblock& superblock, Error& error);
  // For a directory without one. It appears whole or not at all.
  bool create_superblock(const Superblock& superblock, Error& error);
  // Whichever of the two is needed.
  bool put_superblock(const Superblock& superblock, Error& error);
  // Durably makes it no store, so that it can be overwritten. check_whole() fails for one that was left so.
  bool mark_partial(Error& error);
  bool check_whole(Error& error) const;
  // Whether both copies are still what was last written.
  bool stores_its_superblock() const;
  // Whether the file that has been read is deleted. On NFS, asking makes the next reading a fresh one.
  bool has_lost_superblock() const { return !revalidate(superblock_file_); }
  // For a reader that makes do without one, and a mirror that goes by the other's.
  void assume_superblock(const Superblock& superblock) { superblock_ = superblock; }

  // A missing file is damage if it is `required`. Otherwise a writer creates it, and a reader leaves it
  // closed.
  bool open_file(FileId id, bool required, os::File& file, Error& error) const;
  // With the flags of open(2), whatever the access. Returns 0 or an error. What root creates, the directory's
  // owner gets.
  long open_with(FileId id, int flags, os::File& file) const;
  bool sync(Error& error) const;
  // Makes the directory's own name durable.
  bool sync_parent(Error& error) const;

  // Returns whether `result` is a success, and otherwise describes it.
  bool check(long result, const char* action, FileId file, Error& error) const;
  // These set EIO, and return false.
  template <class... Parts>
  bool damaged(FileId file, Error& error, const Parts&... parts) const {
    return error.set(EIO, path_, "/", name_of(file), " is damaged: ", parts...);
  }
  bool missing(FileId file, Error& error) const { return damaged(file, error, "the file is missing"); }

 private:
  bool open_directory(Error& error);
  bool open_and_lock(Duration wait, Error& error);
  bool is_temporary() const { return access_ >= Access::kTemporary; }
  long create_temporary(FileId id, os::File& file) const;
  // The stand-in for a file that is opened more than once, or null.
  const os::File* unnamed_file(FileId id) const;
  long open_tapped(FileId id, int flags, os::File& file) const;

  os::Text path_;
  Access access_ = Access::kRead;
  os::Tap* tap_ = nullptr;
  os::File directory_;
  WriterLock lock_;
  os::File superblock_file_;
  std::array<os::File, std::size(kPendingFiles)> unnamed_pending_files_;
  Superblock superblock_{};
  uint64_t next_sequence_ = 0;
  int intact_copies_ = 0;
  bool copies_agree_ = false;
};

// Differs from what any other call, on any machine, is likely to give.
uint64_t unique_number();

// That of an empty store, which disowns what the other files hold.
Superblock empty_superblock();
uint64_t checksum_of(const Superblock& superblock);
bool is_plausible(const Superblock& superblock);
// While it stays the same, the image has changed only by writers that keep pages for holds.
uint64_t origin_of(const Superblock& superblock);
// Gives it its first epoch, if it has none. Earlier releases then refuse the store.
void upgrade(Superblock& superblock);

// Makes the directory and its parents, with mode 0700. All but the last name are then durable. Returns 0 or
// an error.
long make_directories(std::string_view path);

}  // namespace nv::store
