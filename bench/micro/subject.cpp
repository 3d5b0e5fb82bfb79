#include "subject.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <system_error>

namespace bench {
namespace {

std::filesystem::path make_scratch_directory() {
  std::string path = std::filesystem::temp_directory_path() / "nvthreads-bench-XXXXXX";
  require(mkdtemp(path.data()) != nullptr, path);
  return path;
}

std::vector<char*> as_c_array(std::vector<std::string>& strings) {
  std::vector<char*> array;
  array.reserve(strings.size() + 1);
  for (std::string& string : strings) array.push_back(string.data());
  array.push_back(nullptr);
  return array;
}

int wait_for(pid_t child) {
  int status = 0;
  require(waitpid(child, &status, 0) == child, "waitpid");
  return status;
}

void require_success(int wait_status) {
  if (wait_status != 0)
    throw std::runtime_error("a run ended with wait status " + std::to_string(wait_status));
}

}  // namespace

void require(bool success, const std::string& what) {
  if (!success) throw std::system_error(errno, std::generic_category(), what);
}

Subject::Subject(std::string library, std::string program)
    : library_(std::move(library)),
      program_(std::move(program)),
      scratch_(make_scratch_directory()),
      report_file_(memfd_create("report", 0)) {
  require(report_file_ >= 0 && ftruncate(report_file_, sizeof(report)) == 0, "memfd_create");
  void* memory = mmap(nullptr, sizeof(report), PROT_READ | PROT_WRITE, MAP_SHARED, report_file_, 0);
  require(memory != MAP_FAILED, "mmap");
  report_ = static_cast<report*>(memory);
}

Subject::~Subject() {
  munmap(report_, sizeof(report));
  close(report_file_);
  std::error_code ignored;
  std::filesystem::remove_all(scratch_, ignored);
}

// Other settings are inherited, so that `NVTHREADS_PATCH=0 make bench` measures their effect.
std::vector<std::string> Subject::environment(Side side, bool measures_an_operation) const {
  std::vector<std::string> variables;
  if (side == Side::kLibrary) {
    variables = {"LD_PRELOAD=" + library_, "XDG_STATE_HOME=" + scratch_.string()};
    if (measures_an_operation)
      variables.insert(variables.end(),
                       {"NVTHREADS_PERSIST=heap", "NVTHREADS_PAGES=private", "NVTHREADS_FRESH=1",
                        "NVTHREADS_STORE=" + (scratch_ / "store").string(),
                        "NVTHREADS_STATS=" + (scratch_ / "statistics").string()});
  }
  const std::vector<std::string> ours = variables;
  for (char** entry = environ; *entry != nullptr; entry++) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    bool replaced = name == "LD_PRELOAD=";
    for (const std::string& variable : ours) replaced |= variable.starts_with(name);
    if (!replaced) variables.emplace_back(inherited);
  }
  return variables;
}

pid_t Subject::start(Side side, std::vector<std::string> arguments, Tracing tracing) const {
  std::vector<std::string> variables = environment(side, !arguments.empty());
  arguments.insert(arguments.begin(), program_);
  const std::vector<char*> argv = as_c_array(arguments);
  const std::vector<char*> envp = as_c_array(variables);

  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child > 0) return child;
  if (dup2(report_file_, REPORT_DESCRIPTOR) >= 0 &&
      (tracing == Tracing::kOff || ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0))
    execve(argv[0], argv.data(), envp.data());
  perror(argv[0]);
  _exit(127);
}

void Subject::check_run(Side side, int wait_status) const {
  require_success(wait_status);
  if (side == Side::kNative) return;
  std::string statistics;
  std::getline(std::ifstream(scratch_ / "statistics"), statistics, '\0');
  std::filesystem::remove(scratch_ / "statistics");
  if (statistics.find("\"private\"") == std::string::npos)
    throw std::runtime_error("the library did not run with private pages; its statistics: " + statistics);
}

double Subject::nanoseconds_per_operation(Side side, const std::string& operation, long count) const {
  check_run(side, wait_for(start(side, {operation, std::to_string(count)}, Tracing::kOff)));
  return report_->nanoseconds;
}

double Subject::nanoseconds_to_start_and_exit(Side side) const {
  const auto begin = std::chrono::steady_clock::now();
  require_success(wait_for(start(side, {}, Tracing::kOff)));
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - begin).count();
}

}  // namespace bench
