// The job's address space. What is private and has been written lies in the memfd, and the rest is files.
#pragma once

#include "resume/description.h"

namespace nv::resume {

// In Section::kMappings, each is followed by a portable path, which counts if it has no descriptor.
struct SavedMapping {
  ByteRange range;
  size_t offset;
  int protection;
  int flags;
  int descriptor;
};

void describe_mappings(Description& description);

// Gives each file that the job had mapped shared and writable the bytes that it had then.
void restore_mapped_files(Pages& pages, const os::File& memory);

}  // namespace nv::resume
