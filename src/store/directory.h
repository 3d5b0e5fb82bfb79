// The store's directory: its lock, its superblock, and which files are ours.
#pragma once

#include "os/clock.h"
#include "os/file.h"
#include "store/error.h"
#include "store/format.h"

namespace nv::store {

enum class Access : uint8_t {
  kRead,    // Takes no lock and changes nothing.
  kUpdate,  // Of a store that exists.
  kCreate,  // A missing or empty directory becomes a store.
};

class Directory {
 public:
  // Waits up to `wait` for another writer to go. With `fresh`, discards even a damaged store.
  bool open(const char* path, Access access, Duration wait, bool fresh, Error& error);
  void close();
  // Deletes the files that a store has, and then the directory if that leaves it empty.
  void remove() const;
  void remove_file(const char* name) const { directory_.call(SYS_unlinkat, name, 0); }
  // Makes the superblock that of an empty store, which disowns what the other files hold.
  bool discard(Error& error);

  const os::Text& path() const { return path_; }
  const Superblock& superblock() const { return superblock_; }
  bool is_at(const char* path) const;
  bool has_writer() const;

  bool read_superblock(Error& error);
  // Durable on return. Either copy alone is then enough.
  bool write_superblock(const Superblock& superblock, Error& error);

  // A missing file is damage if it is `required`. Otherwise a writer creates it, and a reader leaves it
  // closed.
  bool open_file(const char* name, bool required, os::File& file, Error& error) const;
  bool sync(Error& error) const;

  // These return whether `result` is a success, and otherwise describe it.
  bool check(long result, const char* action, const char* name, Error& error) const;
  template <class... Parts>
  bool damaged(const char* name, Error& error, const Parts&... parts) const {
    return error.set(EIO, path_, "/", name, " is damaged: ", parts...);
  }

 private:
  bool lock(Duration wait, Error& error) const;
  bool is_empty() const;
  bool create_superblock(Error& error);

  os::Text path_;
  Access access_ = Access::kRead;
  os::File directory_;
  os::File superblock_file_;
  Superblock superblock_{};
};

// Makes the directory and its parents, with mode 0700, durably. Returns 0 or an error.
long make_directories(std::string_view path);

}  // namespace nv::store
