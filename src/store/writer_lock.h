// The lock that keeps a second writer out of a store, on this machine and on others.
//
// It is two flocks. One is on a file that is open for writing, which is all that an NFS server will lock. The
// other is on the directory, which NFS locks within one mount only: it still holds when somebody deletes that
// file, and it is the one that release 8f8cea6 takes.
//
// A server takes the lock from a client that it has not heard from for a while, and tells no program. So each
// holder leaves a mark in the file, and looks at it again before it relies on the lock.
//
// Invariant: only the holder removes the file. So whoever has locked it, and then finds that the name still
// leads to it, is the only holder.
#pragma once

#include <atomic>

#include "os/files/file.h"

namespace nv::store {

class WriterLock : os::Pinned {
 public:
  constexpr WriterLock() = default;
  ~WriterLock() { close(); }

  // Does not wait. Returns 0, -EWOULDBLOCK if another has it, -ENOENT if the directory or the file has just
  // been removed or made, or another error.
  long try_take(const os::File& directory);
  // Takes it anew if its file has been deleted, or `directory` has been made again.
  long renew(const os::File& directory);
  // Whether it was taken, and another writer has had it since or may have. The answer comes from the server.
  bool is_lost() const;
  // Lets another writer in, and keeps the descriptors, which other threads may be using.
  void release() const;
  // Removes the file if this made it, so that a directory that was refused is left as it was.
  void close();
  void fix_descriptors() const;

  static bool is_pending(const os::File& directory);

 private:
  long lock_file();
  void leave_mark();

  os::File directory_;
  os::File file_;
  mutable bool made_file_ = false;
  mutable std::atomic<uint64_t> mark_{0};  // 0 while it has none to look for.
};

// Whether another holds a flock that conflicts with this kind. For NFS, the file must be open for reading to
// try LOCK_SH, and for writing to try LOCK_EX.
bool is_locked_against(const os::File& file, int kind);

// An NFS client trusts a file's pages, and the names that it has seen or missed in a directory, for as long
// as their cached attributes. This makes it ask the server. Returns false if the file has been deleted.
bool revalidate(const os::File& file);

// Root may be the first to make one of a user's files, and must not lock that user out.
void give_to_owner_of(const os::File& directory, const os::File& file);

// Has an NFS client refuse to write the file once it has lost its locks, even from the page cache.
void tie_to_lease(const os::File& file);

// Whether the name in the directory leads to the open file. An error other than its absence counts as yes.
bool leads_to(const os::File& directory, const char* name, const os::File& file);

}  // namespace nv::store
