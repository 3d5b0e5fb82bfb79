// What becomes of a thread's segments as it starts, exits and forks. For the files of this folder.
#pragma once

#include "commit/segments/segments.h"

namespace nv::commit {

// These do nothing until segments have started.
void pass_window(process::ThreadIndex child);
void begin_with_segments(bool reused);
void leave_segments();
// All of them, or only those of the window. They come back at their next use, unless the thread is sealed.
void unmap_segments(bool secret_too);

// Before the world stops, while it is stopped, and then on both sides.
void load_segments_for_fork();
void copy_segments_for_fork();
void finish_forking_segments(bool in_child);
// In an heir, which has its parent's tables.
void restart_segments(SegmentClient& client);
// In a child that has borrowed files: lets their faults and buffers through to this layer.
void start_borrowed_segments();

}  // namespace nv::commit
