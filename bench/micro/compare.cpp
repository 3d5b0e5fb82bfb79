// Measures operations.c natively and under the library, and prints medians, ratios and goals.
//
//   compare LIBRARY OPERATIONS [REPEATS] [--baseline LIBRARY]
//
// It does so for tracked pages and then for private ones, or for those that NVTHREADS_PAGES names.
// The sides take turns, so that a change in the machine's load or clock reaches them all. A missed goal shows
// in the table; the status tells only whether the measurement worked. This does without the harness, because
// it also runs on platforms that have no Python, and starting a process from Python takes longer than the
// start that it times.
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "report.h"

namespace {

// Runs are short and many, so that both of a pair meet the same noise.
constexpr int kDefaultRepeats = 101;
constexpr int kStartsPerRepeat = 2;
constexpr long kTracedUpdates = 1000000;
constexpr long kTracedCalls = 1000;

struct Benchmark {
  const char* title;
  const char* operation;
  long count;
  std::optional<double> goal;  // The highest acceptable ratio.
  int most_repeats = INT_MAX;
};

constexpr Benchmark kBenchmarks[] = {
    {"lock and unlock, no page open", "lock", 400000, 1.5},
    {"locked update, 8 hot pages", "update", 20000, std::nullopt},
    {"getuid", "getuid", 8000, 1.2},
    {"read 64 bytes of /dev/zero", "read", 8000, 1.2},
    {"write 64 bytes to /dev/null", "write", 8000, 1.2},
    {"read, with cancellation off", "read-alone", 8000, 1.2},
    {"poll one descriptor", "poll", 8000, 1.2},
    {"getrandom, 16 bytes", "getrandom", 8000, 1.2},
    {"create and join a thread", "thread", 200, 2},
    {"the same, with 300 alive at once", "crowd", 300, std::nullopt, 11},
    {"the same, with 3,000 alive at once", "crowd", 3000, std::nullopt, 3},
};

// What each side preloads: nothing, our library, and any baseline.
using Libraries = std::vector<std::string>;
enum Side { kNative, kOurs, kBaseline };

const char* program;
std::string policy;
std::filesystem::path scratch;
const report* shared;

void require(bool success, const char* what) {
  if (!success) throw std::system_error(errno, std::generic_category(), what);
}

void set_up() {
  std::string path = std::filesystem::temp_directory_path() / "nvthreads-bench-XXXXXX";
  require(mkdtemp(path.data()) != nullptr, "mkdtemp");
  scratch = path;
  const int file = memfd_create("report", 0);
  require(file >= 0 && ftruncate(file, sizeof(report)) == 0 && dup2(file, REPORT_DESCRIPTOR) >= 0, "memfd");
  shared = static_cast<report*>(mmap(nullptr, sizeof(report), PROT_READ, MAP_SHARED, file, 0));
  require(shared != MAP_FAILED, "mmap");
}

// An operation has a persistent heap, in a new store. Other settings are inherited, so
// that `NVTHREADS_PATCH=0 make bench-micro` measures their effect.
pid_t start(const std::string& library, const char* operation, long count, bool traced) {
  library.empty() ? unsetenv("LD_PRELOAD") : setenv("LD_PRELOAD", library.c_str(), 1);
  unsetenv("NVTHREADS_PAGES");
  setenv("XDG_STATE_HOME", scratch.c_str(), 1);
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child > 0) return child;
  if (operation != nullptr) {
    setenv("NVTHREADS_PERSIST", "heap", 1);
    setenv("NVTHREADS_PAGES", policy.c_str(), 1);
    setenv("NVTHREADS_FRESH", "1", 1);
    setenv("NVTHREADS_STORE", (scratch / "store").c_str(), 1);
    setenv("NVTHREADS_STATS", (scratch / "statistics").c_str(), 1);
  }
  if (!traced || ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0)
    execl(program, program, operation, std::to_string(count).c_str(), nullptr);
  perror(program);
  _exit(127);
}

int wait_for(pid_t child) {
  int status = 0;
  require(waitpid(child, &status, 0) == child, "waitpid");
  return status;
}

void require_success(int status) {
  if (status != 0) throw std::runtime_error("a run ended with wait status " + std::to_string(status));
}

// Checks how a run ended, and that any library was really at work in it.
void check_run(const std::string& library, int status) {
  require_success(status);
  if (library.empty()) return;
  std::string statistics;
  std::getline(std::ifstream(scratch / "statistics"), statistics, '\0');
  std::filesystem::remove(scratch / "statistics");
  if (statistics.find('"' + policy + '"') == std::string::npos)
    throw std::runtime_error("the library did not run with " + policy +
                             " pages; its statistics: " + statistics);
}

double nanoseconds_to_start_and_exit(const std::string& library) {
  const auto begin = std::chrono::steady_clock::now();
  require_success(wait_for(start(library, nullptr, 0, false)));
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - begin).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

const char* verdict(bool met) { return met ? "met" : "MISSED"; }

std::vector<double> paired_ratios(std::vector<double> times, const std::vector<double>& others) {
  std::ranges::transform(times, others, times.begin(), std::divides());
  return times;
}

// The median's 95% interval lies between two of the values, since the number below it is binomial. Fewer than
// six values give none.
void print_with_interval(std::vector<double> values) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const auto outside = static_cast<size_t>(std::max(0.0, (count - 1.96 * std::sqrt(count) - 1) / 2));
  std::printf(" %6.3f ", median(values));
  if (values.size() < 6) {
    std::printf("%14s", "");
    return;
  }
  std::printf("[%.3f, %.3f]", values[outside], values[values.size() - 1 - outside]);
}

void compare(const Libraries& libraries, const char* title, std::optional<double> goal, int repeats,
             const std::function<double(const std::string&)>& time) {
  std::vector<size_t> order(libraries.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::vector<double>> times(libraries.size());
  for (int repeat = 0; repeat < repeats; repeat++) {
    for (const size_t side : order) times[side].push_back(time(libraries[side]));
    std::ranges::next_permutation(order);
  }
  const double ratio = median(paired_ratios(times[kOurs], times[kNative]));
  std::printf("%-34s %12.1f %12.1f %8.2f", title, median(times[kNative]), median(times[kOurs]), ratio);
  if (libraries.size() > kBaseline) {
    std::printf(" %12.1f", median(times[kBaseline]));
    print_with_interval(paired_ratios(times[kOurs], times[kBaseline]));
  }
  if (goal) std::printf("   at most %.1f: %s", *goal, verdict(ratio <= *goal));
  std::printf("\n");
  std::fflush(stdout);
}

void print_times(const Libraries& libraries, int repeats) {
  std::printf(
      "Nanoseconds for one operation: medians of %d pairs of runs, persistent heap, %s pages, glibc "
      "%s\n\n",
      repeats, policy.c_str(), gnu_get_libc_version());
  std::printf("%-34s %12s %12s %8s%s   goal\n", "", "glibc", "NVthreads", "ratio",
              libraries.size() > kBaseline ? "     baseline  NVthreads over that " : "");
  for (const Benchmark& benchmark : kBenchmarks) {
    const auto time = [&](const std::string& library) {
      check_run(library, wait_for(start(library, benchmark.operation, benchmark.count, false)));
      return shared->nanoseconds;
    };
    compare(libraries, benchmark.title, benchmark.goal, std::min(repeats, benchmark.most_repeats), time);
  }
  compare(libraries, "start and exit, default settings", std::nullopt, repeats * kStartsPerRepeat,
          nanoseconds_to_start_and_exit);
}

struct KernelEntries {
  long system_calls = 0;  // Those that the kernel carried out.
  long sigsegv = 0;
  long sigsys = 0;  // System calls that trapped into the gate.
};

constexpr int kSystemCallStop = SIGTRAP | 0x80;
constexpr long kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                          PTRACE_O_TRACEVFORK | PTRACE_O_EXITKILL;

bool is_entering_a_call(pid_t thread) {
  __ptrace_syscall_info info = {};
  require(ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info) > 0, "PTRACE_GET_SYSCALL_INFO");
  return info.op == PTRACE_SYSCALL_INFO_ENTRY;
}

// ptrace makes these stops itself: for calls, for events, and for each new thread.
bool is_for_the_tracer(int signal) {
  return signal == kSystemCallStop || signal == SIGTRAP || signal == SIGSTOP;
}

// This may fail, for a thread that the program's exit has killed meanwhile.
void resume(pid_t thread, long signal) { ptrace(PTRACE_SYSCALL, thread, nullptr, signal); }

// Of the measured thread and loop alone. It uses ptrace, so it takes nothing on the library's word.
KernelEntries count_kernel_entries(const std::string& library, const char* operation, long count) {
  const pid_t first = start(library, operation, count, true);
  int status = wait_for(first);
  require(ptrace(PTRACE_SETOPTIONS, first, nullptr, kOptions) == 0, "ptrace");
  resume(first, 0);

  KernelEntries entries;
  int first_status = -1;
  for (pid_t thread = 0; (thread = waitpid(-1, &status, __WALL)) > 0;) {
    if (!WIFSTOPPED(status)) {
      if (thread == first) first_status = status;
      continue;
    }
    const int signal = WSTOPSIG(status);
    // The thread is stopped, so it cannot be changing its mark.
    if (thread == shared->measured_thread) {
      entries.system_calls += signal == kSystemCallStop && is_entering_a_call(thread);
      entries.sigsegv += signal == SIGSEGV;
      entries.sigsys += signal == SIGSYS;
    }
    resume(thread, is_for_the_tracer(signal) ? 0 : signal);
  }
  check_run(library, first_status);
  return entries;
}

void print_entries(long count, const char* what, const KernelEntries& entries, const char* goal, bool met) {
  std::printf("%7ld %-26s %12ld %12ld %8ld   %s: %s\n", count, what, entries.system_calls, entries.sigsegv,
              entries.sigsys, goal, verdict(met));
}

void print_kernel_entries(const std::string& library) {
  // A loop that must enter the kernel shows that the tracer sees the worker, so that a zero means something.
  const KernelEntries calls = count_kernel_entries(library, "write", kTracedCalls);
  if (calls.system_calls < kTracedCalls)
    throw std::runtime_error("the tracer missed the worker's system calls");
  const KernelEntries updates = count_kernel_entries(library, "update", kTracedUpdates);

  std::printf("\nThe worker's entries into the kernel under NVthreads, counted with ptrace\n\n");
  std::printf("%-34s %12s %12s %8s   %s\n", "", "system calls", "SIGSEGV", "SIGSYS", "goal");
  print_entries(kTracedUpdates, "updates on 8 hot pages", updates, "none",
                updates.system_calls + updates.sigsegv + updates.sigsys == 0);
  print_entries(kTracedCalls, "writes to /dev/null", calls, "no signal", calls.sigsegv + calls.sigsys == 0);
}

}  // namespace

int main(int argc, char** argv) {
  const bool has_baseline = argc >= 5 && std::string(argv[argc - 2]) == "--baseline";
  const int words = has_baseline ? argc - 2 : argc;
  const int repeats = words == 4 ? std::atoi(argv[3]) : kDefaultRepeats;
  if (words < 3 || words > 4 || repeats <= 0) {
    std::fputs("usage: compare LIBRARY OPERATIONS [REPEATS] [--baseline LIBRARY]\n", stderr);
    return 2;
  }
  program = argv[2];
  int status = 0;
  try {
    Libraries libraries = {"", argv[1]};
    if (has_baseline) libraries.emplace_back(argv[argc - 1]);
    set_up();
    std::vector<std::string> policies = {"tracked", "private"};
    if (const char* chosen = std::getenv("NVTHREADS_PAGES")) policies = {chosen};
    for (const std::string& each : policies) {
      policy = each;
      print_times(libraries, repeats);
      print_kernel_entries(libraries[kOurs]);
      std::printf("\n");
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "compare: %s\n", error.what());
    status = 1;
  }
  std::error_code ignored;
  std::filesystem::remove_all(scratch, ignored);
  return status;
}
