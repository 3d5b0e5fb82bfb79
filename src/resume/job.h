// What a job knows of itself. It lasts through resuming and through exec.
#pragma once

#include <sys/stat.h>

#include <array>

#include "config/settings.h"
#include "process/per_thread.h"

namespace nv::resume {

// A descriptor that the launcher gave the job. The next launcher's takes its place.
struct Given {
  enum Kind : uint8_t {
    kClosed,
    kDevice,  // A terminal or the like, which nobody expects to hold all of the output.
    kStream,  // What has passed through it cannot be had again.
    kFile,
  };

  Kind kind;
  bool writes;
  bool appends;
  int number;
  dev_t device;
  ino_t inode;
  off_t first_size;  // Before the job wrote to it.
  os::Text path;
};

using Gifts = std::array<Given, 32>;

// Who may resume a job. Paths are portable; see paths.h.
struct Identity {
  os::Text program;
  os::Text output;
  os::Text command;  // For messages. It may be cut short.
  uint64_t command_sum;
};

struct Job {
  uint64_t epoch;    // The number of the last snapshot.
  uint64_t serials;  // See changes.cpp.
  Identity identity;
  os::Text root;  // The directory in which this run started, and those of earlier runs.
  std::array<os::Text, 8> former_roots;
  size_t moves;
  os::Text store;
  os::Text library;
  Gifts gifts;
  std::atomic<bool> is_blocked;   // It will never be committed again.
  std::atomic<bool> has_spawned;  // Both since the last snapshot.
  std::atomic<bool> has_moved_directory;
  std::atomic<uint32_t> changed_limits;  // A bit for each resource.
};

NV_EXTERN Job job;
NV_EXTERN config::Settings* settings;

// Both say once what stands in the way of a commit. After the second, there is none any more.
void report_obstacle(const os::Text& what);
void block(const os::Text& what);

// Ends a run that cannot continue the job, and leaves the store as it is.
[[noreturn]] void refuse_with(const os::Text& reason);
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  refuse_with(os::Text::of(parts...));
}

}  // namespace nv::resume
