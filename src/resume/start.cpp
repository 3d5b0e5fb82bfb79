#include <dlfcn.h>
#include <unistd.h>

#include "config/environment.h"
#include "process/life/pause.h"
#include "process/process.h"
#include "resume/aside.h"
#include "resume/claim.h"
#include "resume/committer.h"
#include "resume/environment.h"
#include "resume/finish.h"
#include "resume/inputs.h"
#include "resume/marks.h"
#include "resume/paths.h"
#include "resume/restore.h"
#include "resume/resume.h"
#include "resume/succession.h"
#include "resume/undo_log.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

class JobSaver final : public process::Saver {
  bool takes_signal(int signal) override {
    if (signal == settings->stop_signal) ask_to_stop();
    return signal == settings->stop_signal;
  }
  bool is_transient(Address code) override { return is_in_vdso(code); }
  void program_exited(int status) override {
    retire_committer();
    remove_finished_job(status);
  }
  // The child may start threads, and must then stay out of the job's files.
  void forked() override { settings->stats.clear(); }
};

constinit JobSaver job_saver;
constinit bool is_successor = false;

// An argument that is a path under the job's directory may move with it.
void identify_job() {
  Identity& identity = job.identity;
  identity.program = portable(resolved(AT_FDCWD, os::Text::of("/proc/self/exe"), true).view());
  if (!settings->output.empty()) identity.output = portable(settings->output.view());
  const Opened file(os::Text::of("/proc/self/cmdline"), O_RDONLY);
  const os::ScopedArray<char> bytes(8 * kMiB);
  size_t size = 0;
  for (long count = 0; (count = file.call(SYS_read, &bytes[size], bytes.size() - size)) > 0;) size += count;
  for (std::string_view rest(bytes.begin(), size); !rest.empty();) {
    const std::string_view argument = os::take_until(rest, '\0');
    const os::Text movable = portable(argument);
    identity.command.add(identity.command.empty() ? "" : " ", argument);
    identity.command_sum = store::checksum(
        std::as_bytes(std::span(movable.full() ? argument : movable.view())), identity.command_sum + 1);
  }
}

// It is the job's own file from then on.
void forget_given_output() {
  for (Given& given : job.gifts) {
    if (given.number == STDOUT_FILENO) given.kind = Given::kClosed;
  }
}

void open_output() {
  const Opened file(settings->output, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  struct stat status {};
  long result = file.call(SYS_fstat, &status);
  if (result == 0 && !S_ISREG(status.st_mode) && !S_ISCHR(status.st_mode))
    os::fatal("NVTHREADS_OUTPUT must be a file, which ", settings->output, " is not");
  if (result == 0) result = file.call(SYS_dup2, STDOUT_FILENO);
  if (os::failed(result)) os::fatal("cannot write to ", settings->output, ": ", os::Errno{result});
  Opened(parent_of(os::path_of(STDOUT_FILENO).view()), O_RDONLY).call(SYS_fsync);
}

void warn_of_emptied_outputs() {
  for (const Given& given : job.gifts) {
    if (given.kind != Given::kFile || !given.writes || given.appends || given.number != STDOUT_FILENO)
      continue;
    os::warn("if the shell empties ", located(given.path.view()),
             " again (with >), this job cannot be resumed; use >> or --output");
  }
}

os::Text find_library() {
  Dl_info library{};
  dladdr(&job, &library);
  return portable(resolved(AT_FDCWD, os::Text::of(library.dli_fname), true).view());
}

}  // namespace

void reclaim(config::Settings& given) { is_successor = inherit_job(given); }

void start(config::Settings& given) {
  settings = &given;
  if (!is_successor) {
    job.root = os::current_directory();
    if (!settings->output.empty() && !settings->output.view().starts_with('/'))
      settings->output = os::Text::of(job.root, "/", settings->output);
    identify_job();
    if (settings->store.empty())
      settings->store = os::Text::of(job.root, "/", program_invocation_short_name, ".nvstore");
    job.library = find_library();
    job.store = settings->store;
    survey_gifts(job.gifts);
    if (!settings->output.empty()) forget_given_output();
  }
  claim_job();
  if (!is_successor) end_if_finished();
  Pages& pages = Pages::open(settings->fresh && !is_successor);
  claim_job();
  if (!is_successor) {
    if (!pages.is_empty()) restore(pages);
    if (!settings->output.empty()) open_output();
    mark_gifts();
    warn_of_emptied_outputs();
  }
  UndoLog::open_all(!is_successor);
  // The programs that the job starts are no jobs, and must not find its store.
  config::remove_variables({"NVTHREADS_RESUME", "NVTHREADS_STORE", "NVTHREADS_REPLICA", "NVTHREADS_OUTPUT",
                            "NVTHREADS_FRESH", "NVTHREADS_STATS", config::kJobVariable});
  first_machine = Machine::current();
  create_inputs();
  if (is_successor) inherit_inputs();
  process::saver = &job_saver;
  watch_calls();
  process::wake();
  process::in_runtime(copy_vdso);
  start_committer(pages, true);
}

}  // namespace nv::resume
