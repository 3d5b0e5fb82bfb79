// The keys of a job's bytes; see stored/job_map.h.
#pragma once

#include "os/range.h"

namespace nv::resume {

constexpr size_t kLargestSavedFile = 16 * kTiB;
constexpr ByteRange kKeysOfMemory{0, size_t{1} << 47};
constexpr ByteRange kKeysOfFiles{kKeysOfMemory.end, UINTPTR_MAX};
constexpr ByteRange keys_of_file(size_t number) {
  return ByteRange::sized(kKeysOfFiles.begin + number * kLargestSavedFile, kLargestSavedFile);
}

}  // namespace nv::resume
