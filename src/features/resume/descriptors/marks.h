// What the job knows about each of the program's descriptors, beyond what the kernel can tell.
#pragma once

#include <sys/stat.h>

#include <span>

#include "os/memory.h"

#include "features/resume/job.h"

namespace nv::resume {

struct Mark {
  enum Use : uint8_t { kUnknown, kHarmless, kFile, kAppendedFile, kStream, kDisk };

  Use use;                // What writing to it involves.
  bool is_duplicate;      // Another descriptor may share its offset.
  bool is_exclusive;      // The job has made or emptied the file through it; see writes.h.
  bool has_unseen_state;  // The program has asked something of it that cannot be asked again.
  uint16_t listing;       // For a directory that is being read: one more than its number in listings.cpp.
  uint16_t given;         // One more than the number that the launcher gave it as, or 0.
  uint32_t socket;        // For a socket with options to be set again: its number in socket_options.cpp.
  uint32_t pair;          // For an end of a socket pair: twice the pair's number, plus the end's.
  Inode inode;
};

// A descriptor with a very high number has a mark that is always empty.
Mark& mark_of(int descriptor);
std::span<Mark> used_marks();
// With its use known.
const Mark& classified(int descriptor);

// Those that are open, in order. Returns 0 or an error.
long list_descriptors(os::Array<int>& numbers);

// Describes what the launcher has given this process.
void survey_inherited(InheritedDescriptors& inherited);
void mark_inherited();
const Given* find_given(const InheritedDescriptors& inherited, int number);
// For a descriptor that the program has opened. Returns whether it leads to a stream or a terminal that was
// given.
bool mark_if_given(int descriptor, const struct stat& status);
// The job, or perhaps a child, writes through the descriptor.
void note_written(const Mark& mark);
// Data passes through the descriptor, which is a stream.
void note_stream_use(int given_number);

}  // namespace nv::resume
