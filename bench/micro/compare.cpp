// Measures operations.c natively and under the library, and prints medians, ratios and goals.
//
//   compare LIBRARY OPERATIONS [REPEATS]
//
// The two sides take turns, so that a change in the machine's load or clock reaches both. A missed goal shows
// in the table; the status tells only whether the measurement worked.
#include <gnu/libc-version.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <functional>
#include <optional>

#include "subject.h"
#include "tracer.h"

namespace bench {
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

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

const char* verdict(bool met) { return met ? "met" : "MISSED"; }

void compare(const char* title, std::optional<double> goal, int repeats,
             const std::function<double(Side)>& time) {
  std::vector<double> native, library, ratios;
  for (int repeat = 0; repeat < repeats; repeat++) {
    if (repeat % 2 == 0) native.push_back(time(Side::kNative));
    library.push_back(time(Side::kLibrary));
    if (repeat % 2 == 1) native.push_back(time(Side::kNative));
    ratios.push_back(library.back() / native.back());
  }
  const double ratio = median(ratios);
  std::printf("%-34s %12.1f %12.1f %8.2f", title, median(native), median(library), ratio);
  if (goal) std::printf("   at most %.1f: %s", *goal, verdict(ratio <= *goal));
  std::printf("\n");
  std::fflush(stdout);
}

void print_times(const Subject& subject, int repeats) {
  std::printf(
      "Nanoseconds for one operation: medians of %d pairs of runs, persistent heap, private pages, glibc "
      "%s\n\n",
      repeats, gnu_get_libc_version());
  std::printf("%-34s %12s %12s %8s   %s\n", "", "glibc", "NVthreads", "ratio", "goal");
  for (const Benchmark& benchmark : kBenchmarks)
    compare(benchmark.title, benchmark.goal, std::min(repeats, benchmark.most_repeats), [&](Side side) {
      return subject.nanoseconds_per_operation(side, benchmark.operation, benchmark.count);
    });
  compare("start and exit, default settings", std::nullopt, repeats * kStartsPerRepeat,
          [&](Side side) { return subject.nanoseconds_to_start_and_exit(side); });
}

void print_entries(long count, const char* what, const KernelEntries& entries, const char* goal, bool met) {
  std::printf("%7ld %-26s %12ld %12ld %8ld   %s: %s\n", count, what, entries.system_calls, entries.sigsegv,
              entries.sigsys, goal, verdict(met));
}

void print_kernel_entries(const Subject& subject) {
  // A loop that must enter the kernel shows that the tracer sees the worker, so that a zero means something.
  const KernelEntries calls = count_kernel_entries(subject, Side::kLibrary, "write", kTracedCalls);
  if (calls.system_calls < kTracedCalls)
    throw std::runtime_error("the tracer missed the worker's system calls");
  const KernelEntries updates = count_kernel_entries(subject, Side::kLibrary, "update", kTracedUpdates);

  std::printf("\nThe worker's entries into the kernel under NVthreads, counted with ptrace\n\n");
  std::printf("%-34s %12s %12s %8s   %s\n", "", "system calls", "SIGSEGV", "SIGSYS", "goal");
  print_entries(kTracedUpdates, "updates on 8 hot pages", updates, "none",
                updates.system_calls + updates.sigsegv + updates.sigsys == 0);
  print_entries(kTracedCalls, "writes to /dev/null", calls, "no signal", calls.sigsegv + calls.sigsys == 0);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const int repeats = argc == 4 ? std::atoi(argv[3]) : bench::kDefaultRepeats;
  if (argc < 3 || argc > 4 || repeats <= 0) {
    std::fputs("usage: compare LIBRARY OPERATIONS [REPEATS]\n", stderr);
    return 2;
  }
  try {
    const bench::Subject subject(argv[1], argv[2]);
    bench::print_times(subject, repeats);
    bench::print_kernel_entries(subject);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "compare: %s\n", error.what());
    return 1;
  }
  return 0;
}
