#include "process/procfs/entries.h"

#include <algorithm>

#include "process/self.h"

namespace nv::process {
namespace {

// These must be the first process's, or are kept open for longer than a worker lives. The rest are the same
// in all, or are about memory, with which the first may be behind while the main thread sleeps.
constexpr std::string_view kAboutProgram[] = {"", "stat", "statm", "status", "comm", "timers"};

std::string_view take_component(std::string_view& path) {
  std::string_view component;
  while (!path.empty() && (component.empty() || component == ".")) component = os::take_until(path, '/');
  return component == "." ? "" : component;
}

const Thread* thread_numbered(std::string_view name) {
  const auto id = static_cast<pid_t>(os::take_number(name));
  const Thread& main = thread_table[kMainThread];
  if (id <= 0 || !name.empty()) return nullptr;
  if (id == main.id() || id == main.pid) return &main;
  const Thread* thread = find_thread_by_id(id);
  return thread != nullptr ? thread : find_live_thread(id);
}

}  // namespace

std::optional<ProcEntry> parse_proc_entry(std::string_view path) {
  const bool has_final_slash = path.ends_with('/');
  if (take_component(path) != "proc") return std::nullopt;
  const std::string_view process = take_component(path);
  const bool is_link = path.empty() && !has_final_slash;
  if (process == "thread-self") return ProcEntry{ProcEntry::kThread, self.thread, path, is_link};
  const Thread* main = &thread_table[kMainThread];
  const Thread* named = process == "self" ? main : thread_numbered(process);
  if (named == nullptr) return std::nullopt;
  std::string_view below = path;
  if (take_component(below) != "task")
    return ProcEntry{named == main ? ProcEntry::kProgram : ProcEntry::kThread, named, path,
                     is_link && process == "self"};
  const std::string_view task = take_component(below);
  if (task.empty()) return ProcEntry{ProcEntry::kTaskList, main, "", false};
  if (task == "..") return ProcEntry{ProcEntry::kProgram, main, below, false};
  const Thread* thread = thread_numbered(task);
  return ProcEntry{thread != nullptr ? ProcEntry::kThread : ProcEntry::kNoThread,
                   thread != nullptr ? thread : main, below, false};
}

bool ProcEntry::needs_editing() const {
  return kind == kTaskList || rest == "stat" || rest == "statm" || rest == "status";
}

os::Text ProcEntry::real_path() const {
  const pid_t pid = thread->pid;
  switch (kind) {
    case kTaskList:
      return self.index == kMainThread ? os::Text::of("/proc/self/task")
                                       : os::Text::of("/proc/", pid, "/task");
    case kNoThread: return os::Text::of("/proc/self/task/0");
    case kThread:
      if (thread == self.thread) return os::Text::of("/proc/thread-self/", rest);
      return os::Text::of("/proc/", pid, "/task/", pid, "/", rest);
    case kProgram: break;
  }
  const bool is_first = self.index != kMainThread && std::ranges::count(kAboutProgram, rest) != 0;
  return is_first ? os::Text::of("/proc/", pid, "/", rest) : os::Text::of("/proc/self/", rest);
}

size_t count_listed_threads() { return std::ranges::count_if(all_threads(), is_listed); }

}  // namespace nv::process
