#include "features/resume/identity/identity.h"

#include <unistd.h>

#include "config/rank.h"
#include "features/resume/paths.h"
#include "os/files/status.h"
#include "os/hash_map.h"

namespace nv::resume {
namespace {

// How schedulers, and people, end the names of the variables that number the tasks of an array. The array's
// own id is not among them, so that a task which is submitted again goes on.
constexpr std::string_view kTaskEndings[] = {
    "TASK",      "TASK_ID",  "TASKID",           "TASK_INDEX", "ARRAY_INDEX", "ARRAYINDEX", "ARRAYID",
    "JOB_INDEX", "JOBINDEX", "COMPLETION_INDEX", "BULKNUM",    "JOB_CC",      "PROCNO",     "PARALLEL_SEQ"};

// clang-format off
constexpr std::string_view kSurroundingStarts[] = {
    // Schedulers and launchers.
    "SLURM", "SBATCH_", "SRUN_", "SALLOC_", "PBS_", "LSB_", "LSF_", "LS_", "SGE_", "FLUX_", "OAR_", "COBALT_",
    "CONDOR_", "PJM_", "MOAB_", "OMPI_", "PMI", "PRTE_", "HYDRA_", "I_MPI_", "PARALLEL_",
    // Logins, shells and terminals.
    "_", "SSH_", "XDG_", "DBUS_", "KRB5", "GPG_", "SUDO_", "BASH", "HIST", "PROMPT", "LC_", "TERM", "TMUX", "VTE_",
    "GNOME_", "KDE_", "KONSOLE_", "KITTY_", "WAYLAND_", "VSCODE_", "SYSTEMD_", "MEMORY_PRESSURE_",
    // Software and containers.
    "NVTHREADS_", "NV_JOB_", "LD_", "MODULE", "LMOD_", "CONDA_", "APPTAINER_", "SINGULARITY_", "KUBERNETES_",
    "ECS_", "AWS_", "GITHUB_", "RUNNER_", "CI_"};
constexpr std::string_view kSurroundingEnds[] = {
    "JOB_ID", "JOBID", "HOSTNAME", "NODE_NAME", "NODENAME", "POD_NAME", "POD_IP", "SESSION_ID", "_SOCK", "_TOKEN",
    "_PID", "TMPDIR", "HOSTFILE", "_VISIBLE_DEVICES"};
constexpr std::string_view kSurroundingNames[] = {
    "PWD", "OLDPWD", "SHLVL", "HOME", "USER", "LOGNAME", "SHELL", "MAIL", "HOST", "PATH", "MANPATH", "LANG", "TZ",
    "DISPLAY", "XAUTHORITY", "SESSION_MANAGER", "STY", "WINDOW", "WINDOWID", "COLUMNS", "LINES", "COLORTERM", "PS1",
    "EDITOR", "PAGER", "LOADEDMODULES", "ENVIRONMENT", "QUEUE", "RESTARTED", "INVOCATION_ID", "JOURNAL_STREAM",
    "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKE_TERMOUT", "MAKE_TERMERR"};
// clang-format on

template <class Visit>
void for_each_variable(Visit visit) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const std::string_view name = os::take_until(value, '=');
    visit(name, value);
  }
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

// Sites give each run a scratch directory under a name of their own choosing.
bool is_scratch_directory(std::string_view name, std::string_view value) {
  constexpr size_t kTellingSize = 4;
  if (!value.starts_with('/')) return false;
  bool is_scratch = name == "TMP" || name == "TEMP";
  for_each_variable([&](std::string_view other, std::string_view id) {
    is_scratch |= (other.ends_with("JOB_ID") || other.ends_with("JOBID")) && id.size() >= kTellingSize &&
                  value.find(id) != std::string_view::npos;
  });
  return is_scratch;
}

bool tells_tasks_apart(std::string_view name, std::string_view value) {
  if (name.ends_with("JOB_NAME") || name.ends_with("JOBNAME")) return true;
  return !name.empty() && name.find('\n') == std::string_view::npos && !is_scratch_directory(name, value) &&
         std::ranges::none_of(kSurroundingStarts,
                              [&](std::string_view each) { return name.starts_with(each); }) &&
         std::ranges::none_of(kSurroundingEnds,
                              [&](std::string_view each) { return name.ends_with(each); }) &&
         std::ranges::count(kSurroundingNames, name) == 0;
}

// A path under the job's directory may move with it.
uint64_t sum_of_value(std::string_view value) {
  const os::Text movable = portable(value);
  return sum_of(movable.full() ? value : movable.view());
}

bool has_word(std::string_view text, std::string_view word) {
  const auto is_within_word = [&](size_t index) {
    if (index >= text.size()) return false;
    const char letter = static_cast<char>(text[index] | 0x20);
    return (letter >= 'a' && letter <= 'z') || (text[index] >= '0' && text[index] <= '9') ||
           text[index] == '_';
  };
  for (size_t found = 0; (found = text.find(word, found)) != std::string_view::npos; ++found) {
    if (!is_within_word(found - 1) && !is_within_word(found + word.size())) return true;
  }
  return false;
}

// The first of the names that the file has. Data, unlike scripts and settings, can be too long to search.
std::string_view find_name_in(const char* path, size_t longest, std::span<const std::string_view> names) {
  const struct stat status = os::status_at(path);
  if (!S_ISREG(status.st_mode) || std::cmp_greater(status.st_size, longest)) return {};
  const os::ScopedArray<char> bytes(status.st_size);
  const long count = Opened(os::Text::of(path), O_RDONLY).call(SYS_read, bytes.begin(), bytes.size());
  const std::string_view text(bytes.begin(), std::max(count, 0L));
  const auto found = std::ranges::find_if(names, [&](std::string_view name) { return has_word(text, name); });
  return found != names.end() ? *found : std::string_view();
}

std::string_view find_named(std::span<const std::string_view> names) {
  if (names.empty()) return {};
  const CommandLine command_line;
  for (const char* argument : command_line.arguments()) {
    for (const std::string_view name : names) {
      if (has_word(argument, name)) return name;
    }
    if (const std::string_view name = find_name_in(argument, 16 * kMiB, names); !name.empty()) return name;
  }
  return find_name_in("/proc/self/exe", 256 * kMiB, names);
}

}  // namespace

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

void describe_variables(os::Array<char>& lines) {
  for_each_variable([&](std::string_view name, std::string_view value) {
    if (tells_tasks_apart(name, value))
      add_text(lines, os::Text::of(sum_of_value(value), " ", name, "\n").view());
  });
}

os::Text find_other_variable(std::string_view lines) {
  os::HashMap<uint64_t> own_sums;
  for_each_variable(
      [&](std::string_view name, std::string_view value) { own_sums[sum_of(name)] = sum_of_value(value); });
  os::HashMap<bool> is_in_both;
  os::ScopedArray<std::string_view> lone_names;
  while (!lines.empty()) {
    std::string_view name = os::take_until(lines, '\n');
    const uint64_t sum = os::take_number(name);
    os::take_until(name, ' ');
    const uint64_t* own = own_sums.find(sum_of(name));
    if (own != nullptr && *own != sum) return os::Text::of(name);
    if (own == nullptr) lone_names.push_back(name);
    is_in_both[sum_of(name)] = own != nullptr;
  }
  for_each_variable([&](std::string_view name, std::string_view value) {
    if (!is_in_both[sum_of(name)] && tells_tasks_apart(name, value)) lone_names.push_back(name);
  });
  return os::Text::of(find_named(lone_names));
}

}  // namespace nv::resume
