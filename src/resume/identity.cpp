#include "resume/identity.h"

#include <unistd.h>

#include "config/rank.h"
#include "os/memory.h"
#include "resume/aside.h"
#include "resume/command_line.h"
#include "resume/marks.h"
#include "resume/paths.h"
#include "resume/status_record.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

// How schedulers, and people, end the names of the variables that number the tasks of an array. The array's
// own id is not among them, so that a task which is submitted again goes on.
constexpr std::string_view kTaskEndings[] = {
    "TASK",      "TASK_ID",  "TASKID",           "TASK_INDEX", "ARRAY_INDEX", "ARRAYINDEX", "ARRAYID",
    "JOB_INDEX", "JOBINDEX", "COMPLETION_INDEX", "BULKNUM",    "JOB_CC",      "PROCNO",     "PARALLEL_SEQ"};

uint64_t mixed(uint64_t sum, std::string_view text) {
  return store::checksum(std::as_bytes(std::span(text)), sum + 1);
}

bool numbers_a_task(std::string_view entry) {
  const std::string_view name = os::take_until(entry, '=');
  if (entry.empty() || entry.find_first_not_of("0123456789") != std::string_view::npos) return false;
  // A lone job has rank 0, or none, as its launcher likes.
  if (std::ranges::count(config::kRankVariables, name) != 0) return entry != "0";
  // One such as SLURM_CPUS_PER_TASK is a size.
  return !name.ends_with("PER_TASK") &&
         std::ranges::any_of(kTaskEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

os::Text describe_task() {
  os::ScopedArray<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (numbers_a_task(*entry)) entries.push_back(*entry);
  }
  std::ranges::sort(entries);
  os::Text task;
  for (const std::string_view entry : entries) task.add(task.empty() ? "" : " ", entry);
  return task;
}

std::string_view given_file(int number) {
  const Given* given = find_given(job.gifts, number);
  return given != nullptr && given->kind == Given::kFile ? given->path.view() : "";
}

os::Text label_in(const os::Text& store) { return os::Text::of(store, "/job"); }

// Both numbers have their top bits set, so that every label has the same length.
constexpr uint64_t kTopBit = uint64_t{1} << 63;
constexpr size_t kLabelSize = 38;

os::Text key_in_label() { return os::Text::of(os::Hex{job.identity.key | kTopBit}, " "); }

os::Text own_label() { return key_in_label().add(os::Hex{job.identity.output_key | kTopBit}, "\n"); }

// Empty unless it is whole.
os::Text read_label(const os::Text& store) {
  char text[kLabelSize + 1] = {};
  Opened(label_in(store), O_RDONLY | O_NONBLOCK).call(SYS_read, &text[0], kLabelSize);
  return os::Text::of(std::string_view(text).size() == kLabelSize ? &text[0] : "");
}

long write_label(const os::Text& store, int flags) {
  const Opened file(label_in(store), O_WRONLY | O_CREAT | flags, 0600);
  return file.is_open() ? write_whole(file.number(), std::as_bytes(std::span(own_label().view())), 0)
                        : file.number();
}

// Until a job has written to its standard output, it may be given another.
bool is_own(const os::Text& store) {
  const os::Text label = read_label(store);
  if (label.view() == own_label().view()) return true;
  if (!label.view().starts_with(key_in_label().view())) return false;
  const std::optional<StatusRecord> status = StatusRecord::of_store(store.view());
  return status && status->has_used_output == 0;
}

// A store without a label is taken as it is: opening it tells whose it is.
bool try_to_take(const os::Text& store) {
  for (;;) {
    const long made = os::sys(SYS_mkdir, store.c_str(), 0700);
    const bool has_superblock = os::sys(SYS_access, os::Text::of(store, "/superblock").c_str(), F_OK) == 0;
    if ((made != 0 && made != -EEXIST) || (has_superblock && read_label(store).empty())) return true;
    const long result = write_label(store, O_EXCL);
    if (result == -EEXIST) {
      // Its maker is about to write it, or else has died.
      for (const Duration deadline = os::now() + 1s; read_label(store).empty() && os::now() < deadline;)
        os::sleep_for(1ms);
      return read_label(store).empty() || is_own(store);
    }
    // Unless the job that had it has just removed it.
    if (struct stat status{}; result != -ENOENT || os::sys(SYS_lstat, store.c_str(), &status) == 0)
      return true;
  }
}

}  // namespace

// An argument that is a path under the job's directory may move with it.
void identify_job() {
  Identity& identity = job.identity;
  identity.program = portable(resolved(AT_FDCWD, os::Text::of("/proc/self/exe"), true).view());
  if (!settings->output.empty()) identity.output = portable(settings->output.view());
  identity.task = describe_task();
  const CommandLine command_line;
  for (const std::string_view argument : command_line.arguments()) {
    const os::Text movable = portable(argument);
    identity.command.add(identity.command.empty() ? "" : " ", argument);
    identity.command_sum = mixed(identity.command_sum, movable.full() ? argument : movable.view());
  }
  identity.key = identity.command_sum;
  for (const std::string_view part :
       {identity.program.view(), identity.output.view(), identity.task.view(), given_file(STDIN_FILENO)})
    identity.key = mixed(identity.key, part);
  identity.output_key = mixed(identity.key, given_file(STDOUT_FILENO));
}

void check_identity(const Identity& saved) {
  const Identity& own = job.identity;
  if (own.program.view() != saved.program.view())
    refuse("its program is ", located(saved.program.view()), ", and not ", located(own.program.view()));
  if (own.command_sum != saved.command_sum) refuse("its command line is another: ", saved.command);
  if (own.output.view() != saved.output.view()) {
    refuse("it was started ", saved.output.empty() ? "without --output" : "with --output ",
           located(saved.output.view()));
  }
  if (own.task.view() != saved.task.view()) {
    refuse("it is another task, started with ", saved.task.empty() ? "no task's number" : saved.task.view(),
           "; give each task a store of its own, or none");
  }
}

os::Text choose_store() {
  const os::Text stem = os::Text::of(job.root, "/", program_invocation_short_name);
  const auto named = [&](uint64_t key) {
    constexpr size_t kDigits = 12;
    const os::Text digits = os::Text::of(os::Hex{key | kTopBit});
    return os::Text::of(stem, ".", std::string_view(digits.view().end() - kDigits, kDigits), ".nvstore");
  };
  const os::Text names[] = {os::Text::of(stem, ".nvstore"), named(job.identity.key),
                            named(job.identity.output_key)};
  for (const os::Text& name : names) {
    if (read_label(name).view() == own_label().view()) return name;
  }
  if (const os::Text* found = std::ranges::find_if(names, is_own); found != std::end(names)) return *found;
  const os::Text* taken = std::find_if(std::begin(names), std::end(names) - 1, try_to_take);
  if (taken != std::begin(names)) os::warn(names[0], " has another job, so this one starts in ", *taken);
  return *taken;
}

os::Text label_path() { return label_in(settings->store); }

bool label_store() {
  if (read_label(settings->store).view() == own_label().view()) return false;
  write_label(settings->store, 0);
  return true;
}

}  // namespace nv::resume
