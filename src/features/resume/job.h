// What a job knows of itself. It lasts through resuming and through exec.
#pragma once

#include <sys/stat.h>

#include <array>
#include <atomic>

#include "config/settings.h"
#include "features/resume/options.h"
#include "features/resume/status_record.h"
#include "os/clock.h"
#include "os/files/status.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::resume {

using os::Inode;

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
  Inode inode;
  bool is_used;  // The job, or perhaps a child, has written to it.
  os::Text path;
};

using InheritedDescriptors = std::array<Given, 32>;

// Who may resume a job. Paths are portable; see paths.h.
struct Identity {
  os::Text program;
  os::Text output;
  os::Text task;     // The variables that tell it from the other tasks of an array.
  os::Text command;  // For messages. It may be cut short.
  uint64_t command_sum;
  uint64_t key;         // Stands for all of those, and for its standard input.
  uint64_t output_key;  // For its standard output too.
};

// The numbers of the last attempts to commit; see requests.h.
struct Attempts {
  std::atomic<uint64_t> begun;
  std::atomic<uint64_t> ended;
  std::atomic<uint64_t> succeeded;
};

struct Job {
  uint64_t epoch;                       // The number of the last snapshot,
  std::atomic<uint64_t> durable_epoch;  // and of the last that has been committed.
  Duration committed_at;                // The time of day of the last snapshot.
  uint64_t keep;                        // How many commits.
  Attempts attempts;
  uint64_t run;      // Tells this run from all others, once it has been published.
  uint64_t serials;  // Of histories and stashes; see undo_log.h.
  uint64_t boot;     // These two are explained in recording.h.
  Duration lease;
  Identity identity;
  os::Text root;  // The directory in which this run started, and those of earlier runs.
  std::array<os::Text, 8> former_roots;
  size_t moves;
  os::Text store;
  ino_t undo_inode;
  os::Text temporary_folders;  // Separated by colons.
  InheritedDescriptors inherited;
  bool has_synced_inherited;
  bool has_unseen_names;  // A child, or the renaming of a directory, may have put files into its own.
  std::atomic<Duration> ending_until;  // See signals.cpp.
  std::atomic<bool> is_over;           // Its store is being removed, so the committer's errors mean nothing.
  std::atomic<bool> is_blocked;        // It will never be committed again.
  std::atomic<bool> has_spawned;       // These three are since the last snapshot.
  // It has moved a directory or a link, or removed one of a file's names. So it may have changed an input
  // under a path that the table of inputs does not have.
  std::atomic<bool> has_aliased_paths;
  std::atomic<bool> has_written_disk;
  std::atomic<bool> maps_files;          // It can write to a file through a mapping.
  std::atomic<bool> forgoes_privileges;  // It has asked for PR_SET_NO_NEW_PRIVS.
  std::atomic<uint32_t> changed_limits;  // A bit for each resource.

  // The attempt that took the snapshot has evidently succeeded.
  void begin_run() {
    attempts.ended = attempts.succeeded = attempts.begun.load();
    run = 0;
  }
};

NV_EXTERN Job job;
NV_EXTERN config::Settings* settings;

// Ends a run that cannot continue the job, and leaves the store as it is.
[[noreturn]] void refuse_with(const os::Text& reason);
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Parts&... parts) {
  refuse_with(os::Text::of(parts...));
}

// status.cpp: telling the user, and the command, how the job stands.

// Once in each process. A job that is new forgets what the file has.
void open_status(bool is_new);
// When a snapshot has been taken.
void clear_obstacle();
void publish_obstacle(std::string_view what);
// Leaves any other that has been published since.
void withdraw_obstacle(std::string_view what);
// Of the last snapshot, once it is durable.
void publish_commit(const CommitFigures& figures);
void publish_attempts();
bool is_attempt_requested(uint64_t number);
void publish_finish();
void publish_exec(bool is_under_way);
// Returns whether the run that failed before this one failed in the same way.
bool publish_failure(int status);

// These say once what stands in the way of a commit. After the last two, there is none any more, and the last
// says so even then.
void report_obstacle(const os::Text& what);
void block(const os::Text& what);
void block_aloud(const os::Text& what);
// For an obstacle that the program may not outlive. The committer reports it if it does.
void block_quietly(const os::Text& what);
void report_quiet_block();

void announce_resuming(const os::Text& command, Duration committed_at);

}  // namespace nv::resume
