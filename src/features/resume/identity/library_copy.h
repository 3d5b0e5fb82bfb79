// The copy of the library in a job's store.
//
// A commit holds the library's own state, so only the same build can resume it. Any other hands the process
// over to the copy, by starting the program again with that preloaded from memory. Every release must keep to
// the copy's trailer, and to the variable that puts LD_PRELOAD back.
#pragma once

#include "features/resume/status_record.h"
#include "features/resume/undo/aside.h"
#include "os/memory.h"

namespace nv::resume {

// Where this library is mapped.
ByteRange library_range();
// Tells this build from all others.
uint64_t sum_of_library();

// A library as it lies in a file.
class LibraryFile {
 public:
  // Returns false unless the store has one that is whole.
  bool read_from(const os::Text& directory);
  // Returns false if the file has been replaced since.
  bool read_loaded();
  bool is_this_build() const { return trailer_.library_sum == sum_of_library(); }

  // Returns 0 or an error.
  long write_to(const Opened& file) const;
  // A file in memory, which stays open across exec. Returns a descriptor or an error.
  long copy_to_memory() const;

 private:
  // It follows the part of the library's file that the loader reads.
  struct Trailer {
    uint64_t library_sum;
    uint64_t file_sum;
  };

  bool read(const Opened& file, size_t size);
  std::string_view text() const { return {bytes_.begin(), bytes_.size()}; }

  os::ScopedArray<char> bytes_;
  Trailer trailer_{};
};

// Puts this library into the store and its replica, unless they have it, and returns whether it had to.
// `stored` is what the store has, before and after.
bool store_library(LibraryFile& stored);
void store_library();
// Makes that durable. Returns 0 or an error.
long sync_library();
// The store's, as LibraryFile::copy_to_memory() gives it.
long copy_library_to_memory();

// Reads the library that the directory has. Does not return if that is another build.
void hand_over_to_library_in(const os::Text& directory, LibraryFile& library);
// First thing in a process that may have been handed over: makes it look as it did before.
void finish_handover();

// Changes an environment, of pointers to the program's memory, so that it preloads a file in memory.
class PreloadedEnvironment {
 public:
  // `entries` has no null pointer at its end yet.
  PreloadedEnvironment(os::Array<long>& entries, int library);

 private:
  os::Text preload_;
  os::ScopedArray<char> former_;
};

}  // namespace nv::resume
