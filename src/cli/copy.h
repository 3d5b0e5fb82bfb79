// Writing what a snapshot holds as a new store, with an empty log.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

class Copy {
 public:
  // The directory must have no superblock, and its lock must be held. It gets one last, so that an unfinished
  // copy is never taken for a store.
  explicit Copy(store::Directory& directory) : directory_(directory) {}

  // May be repeated with a later snapshot of the same store, and then copies only what differs. Damaged pages
  // are an error, unless `as_they_are`.
  bool update(const store::Snapshot& snapshot, bool as_they_are, store::Error& error);
  bool apply(const Edit& edit, store::Error& error);
  bool finish(store::Error& error);

  uint64_t bytes_written() const { return bytes_written_; }

 private:
  bool update_run(const store::Snapshot& snapshot, ByteRange range, bool as_they_are, store::Error& error);

  store::Directory& directory_;
  store::Image image_;
  store::Superblock superblock_{};
  Run run_;
  uint64_t bytes_written_ = 0;
};

// Copies each of a store's files durably, as it is. What cannot be read becomes a hole.
bool copy_files(const store::Directory& from, const store::Directory& to, store::Error& error);

// Makes the directory if it is missing, and takes its lock. It must be empty.
bool open_new_directory(const std::string& path, store::Directory& directory, store::Error& error);

}  // namespace nv::cli
