// The kinds of descriptor that a job can hold. Each is one file of this folder, and is listed here.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "features/resume/image/manifest.h"
#include "os/files/proc.h"

namespace nv::resume {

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

struct Kind {
  // Whether the descriptor is of this kind. No two kinds collect the same.
  bool (*collects)(const Found& found);
  // While the job is paused: puts items into description.descriptors, or says that it cannot be resumed.
  void (*save)(const Found& found, Description& description);
  // Takes the same items from rebuilding.descriptors. Returns a new descriptor, or an error. The caller sees
  // to its number, flags and offset.
  long (*reopen)(int flags, Rebuilding& rebuilding);
};

extern const Kind kNamedFile, kNamelessFile, kPipe, kSocket, kSocketPair, kEventfd, kTimerfd, kEpoll;
constexpr const Kind* kKinds[] = {&kNamedFile,  &kNamelessFile, &kPipe,    &kSocket,
                                  &kSocketPair, &kEventfd,      &kTimerfd, &kEpoll};

// The rest is for the kinds, and for descriptors.cpp.

constexpr int kFlagsOfOpening = O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | (O_TMPFILE & ~O_DIRECTORY);

void save_locks(const Found& found, Description& description);
void save_owner(const Found& found, Description& description);

// socket_options.cpp: the options of the job's sockets. Many cannot be read back, so the calls that set them
// are kept.

// One of the level SOL_SOCKET, or 0.
int option_of(int socket, int name);

// The second takes what the first has put.
void save_options(int socket, Description& description);
void restore_options(int socket, Reader& reader);

}  // namespace nv::resume
