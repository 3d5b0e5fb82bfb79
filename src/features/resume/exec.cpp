#include "features/resume/resume.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "features/resume/calls/calls.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/identity/library_copy.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "process/life/supervisor.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

// It starts a file without a name, whose descriptor the environment gives. The marks and the inputs follow.
struct ExecState {
  uint64_t library_sum;
  size_t mark_count;
  size_t inputs_size;
  config::Settings settings;
  Options options;
};

constexpr size_t kJobOffset = sizeof(ExecState);
constexpr size_t kMarksOffset = kJobOffset + sizeof(Job);

NV_SHARED_STATE(int, exec_state_file, /*fork=*/os::kKept, /*resume=*/os::kKept);

long write_exec_state(int file) {
  const ExecState state{sum_of_library(), used_marks().size(), used_inputs().size(), *settings, options};
  const auto marks = std::as_bytes(used_marks().first(state.mark_count));
  long result = write_whole(file, std::span(&state, 1), 0);
  if (result == 0) result = write_whole(file, std::span(&job, 1), kJobOffset);
  if (result == 0) result = write_whole(file, marks, kMarksOffset);
  return result != 0 ? result
                     : write_whole(file, std::span{at(used_inputs().begin), state.inputs_size},
                                   kMarksOffset + marks.size());
}

long on_job_exec(Call& call, Next next) {
  const bool is_at = call.number == SYS_execveat;
  long& environment = call[is_at ? 3 : 2];
  char text[PATH_MAX] = {};
  process::read_user_string(text, sizeof text - 1, call[is_at ? 1 : 0]);
  os::Text path = os::Text::of(&text[0]);
  if (follow_move(path)) call[is_at ? 1 : 0] = os::to_word(path.c_str());
  os::ScopedArray<long> entries;
  for (long entry = 0; environment != 0; entries.push_back(entry)) {
    if (!process::read_user(entry, environment + static_cast<long>(entries.size() * sizeof entry)))
      return -EFAULT;
    if (entry == 0) break;
  }
  await_first_commit();
  const NoCommit no_commit;
  const Opened file(os::sys(SYS_memfd_create, "nvthreads-job", 0));
  if (const long result = file.is_open() ? write_exec_state(file.number()) : file.number(); result != 0)
    return result;
  const os::Text note = os::Text::of(kJobVariable, "=", process::family.root.load(), ":", file.number());
  entries.push_back(os::to_word(note.c_str()));
  const Opened library(copy_library_to_memory());
  if (!library.is_open()) return library.number();
  const PreloadedEnvironment preloaded(entries, library.number());
  entries.push_back(0);
  environment = os::to_word(entries.begin());
  publish_exec(true);
  const long result = next(call);
  publish_exec(false);
  return result;
}

ExecState read_exec_state() {
  ExecState state{};
  os::sys(SYS_pread64, exec_state_file, &state, sizeof state, 0);
  return state;
}

}  // namespace

void watch_exec() { process::interpose({SYS_execve, SYS_execveat}, on_job_exec); }

bool inherit_job(config::Settings& inherited) {
  const char* value = std::getenv(kJobVariable.data());
  std::string_view note = value != nullptr ? value : "";
  if (note.empty() || os::take_number(note) != static_cast<uint64_t>(os::sys(SYS_getpid))) return false;
  os::take_until(note, ':');
  exec_state_file = static_cast<int>(os::take_number(note));
  const ExecState state = read_exec_state();
  if (state.library_sum != sum_of_library()) os::fatal("a job cannot go on with another libnvthreads.so");
  inherited = state.settings;
  options = state.options;
  os::sys(SYS_pread64, exec_state_file, &job, sizeof job, kJobOffset);
  for (size_t number = 0; number < state.mark_count; ++number) {
    if (os::sys(SYS_fcntl, number, F_GETFD) != 0) continue;
    Mark& mark = mark_of(static_cast<int>(number));
    os::sys(SYS_pread64, exec_state_file, &mark, sizeof mark, kMarksOffset + number * sizeof mark);
    // What they refer to was in the old program's memory.
    mark.listing = 0;
    mark.socket = 0;
  }
  return true;
}

void inherit_inputs() {
  const ExecState state = read_exec_state();
  os::sys(SYS_pread64, exec_state_file, used_inputs().begin, state.inputs_size,
          kMarksOffset + state.mark_count * sizeof(Mark));
  os::sys(SYS_close, exec_state_file);
}

}  // namespace nv::resume
