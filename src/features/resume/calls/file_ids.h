// The device and inode numbers that the program sees.
//
// Programs remember them to tell whether a path still leads to the same file. A copy, a file that has
// travelled with the store, and even another mount of a file system have others. So each file that the job
// has used, and each directory that it has made or has open, goes on showing those that it had.
#pragma once

#include "features/resume/calls/aliases.h"

namespace nv::resume {

Inode shown_id(Inode real);
// Whether any file shows others than its own.
bool has_aliases();

// While the job is paused.
void describe_file_ids();
// Once its descriptors are in place.
void restore_file_ids();

}  // namespace nv::resume
