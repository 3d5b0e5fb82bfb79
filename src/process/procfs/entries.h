// The paths under /proc that name the program or one of its threads. The kernel has each thread as a process
// of its own, and the runtime's threads among the first one's tasks.
#pragma once

#include <optional>
#include <string_view>

#include "os/text.h"
#include "process/gate/call.h"
#include "process/threads.h"

namespace nv::process {

struct ProcEntry {
  enum Kind : uint8_t {
    kProgram,
    kTaskList,
    kThread,
    kNoThread,  // In the list of tasks, but not one of the program's.
  };

  Kind kind;
  const Thread* thread;   // The main one, unless the kind is kThread.
  std::string_view rest;  // What follows, without the slash.
  bool is_link;           // The path is /proc/self or /proc/thread-self, and no more.

  // Whether reads or queries of it show something that the kernel counts in another way.
  bool needs_editing() const;
  // The path under which the kernel has it.
  os::Text real_path() const;
};

// The entry points into the path, which must be absolute.
std::optional<ProcEntry> parse_proc_entry(std::string_view path);

// Whether the thread is in the list of tasks. The main one stays there after it has exited.
inline bool is_listed(const Thread& thread) {
  return thread.index() == kMainThread || (thread.live() && thread.pid > 0);
}
size_t count_listed_threads();

// read or pread64 of a stat, statm or status file.
long read_edited(Call& call, const ProcEntry& entry);
// getdents64 or getdents of the list of tasks.
long list_tasks(const Call& call);

}  // namespace nv::process
