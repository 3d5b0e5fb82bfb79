// The job's address space. What is private and has been written lies in the memfd, and the rest is files.
#pragma once

#include "features/resume/image/manifest.h"
#include "features/resume/rollback/rollback.h"

namespace nv::resume {

// In Section::kMappings, each is followed by a portable path.
struct SavedMapping {
  static constexpr int kByPath = -1;
  static constexpr int kLibrary = -2;  // The store's copy stands in for the file.

  ByteRange range;
  size_t offset;
  int protection;
  int flags;
  int descriptor;
};

void describe_mappings(Description& description);
// In a new epoch: those that the snapshot has saved whole; see mapping_watch.h.
void watch_mapped_files();

// For the files that the job had mapped shared and writable. The first refuses to go on if another program
// has changed one, and the second gives each the bytes that it had then.
void check_mapped_files(Pages& pages, const os::File& memory, const Rollback& rollback);
void restore_mapped_files(Pages& pages, const os::File& memory);

}  // namespace nv::resume
