// Describing a paused job for the manifest, and rebuilding it from that. For the files that do so.
#pragma once

#include <sys/stat.h>

#include "features/resume/image/manifest.h"
#include "features/resume/image/pages.h"
#include "os/hash_map.h"

namespace nv::resume {

// What is done to a descriptor once all are in place, and the program's clocks run again.
enum class Attachment : uint8_t { kLock, kWatch, kTimer, kSeals, kOwner };

// In Section::kOutputs, for each file that is open for writing. Its portable path follows.
struct OpenOutput {
  size_t size;
  Duration modified;
  bool is_exclusive;
  bool is_at_rest;
};

struct Description {
  Writer outputs{Section::kOutputs};
  Writer descriptors{Section::kDescriptors};
  Writer mappings{Section::kMappings};
  Writer contents{Section::kContents};
  Writer attachments{Section::kAttachments};
  // The descriptors of files whose bytes are saved, by their number in keys_of_file().
  os::ScopedArray<int> saved_files;
  // The pipes and the nameless files whose contents have been described.
  os::HashMap<bool> described;
  bool is_possible = true;

  void cannot_resume(const os::Text& what);
};

struct Rebuilding {
  Pages& pages;
  const os::File& memory;
  Reader descriptors{memory, Section::kDescriptors};
  // Both ends of each pipe and socket pair, plus one; or a nameless file. They are closed at the end.
  os::HashMap<std::array<int, 2>> objects{};
  os::HashMap<bool> is_handed_out{};

  // A descriptor for one of those. The first is that very one, since a job may have all that it can.
  long hand_out(int object);
};

// A descriptor at the time of the snapshot.
struct Found {
  int number;
  int flags;
  struct stat status;
  os::Text path;
};

// Each pair writes and reads the same items. The second returns a new descriptor, or an error.

// open_files.cpp
void describe_named(const Found& found, Description& description);
long rebuild_named(int flags, Rebuilding& rebuilding);
void describe_nameless(const Found& found, Description& description);
long rebuild_nameless(int flags, Rebuilding& rebuilding);
void attach_seals(int descriptor, Reader& reader);
void describe_locks(const Found& found, Description& description);
void attach_lock(int descriptor, Reader& reader);

// channels.cpp
void describe_pipe(const Found& found, Description& description);
long rebuild_pipe(int flags, Rebuilding& rebuilding);
void describe_eventfd(const Found& found, Description& description);
long rebuild_eventfd(int flags, Rebuilding& rebuilding);
void describe_timerfd(const Found& found, Description& description);
long rebuild_timerfd(int flags, Rebuilding& rebuilding);
void attach_timer(int descriptor, Reader& reader);
void describe_epoll(const Found& found, Description& description);
long rebuild_epoll(int flags, Rebuilding& rebuilding);
void attach_watch(int descriptor, Reader& reader);

// sockets.cpp
void describe_socket(const Found& found, Description& description);
long rebuild_socket(int flags, Rebuilding& rebuilding);
void describe_pair_end(const Found& found, Description& description);
long rebuild_pair_end(int flags, Rebuilding& rebuilding);

}  // namespace nv::resume
