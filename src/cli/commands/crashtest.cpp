// nvthreads crashtest: records one run, then gives the user's checker what power failures would have left of
// it.
#include <unistd.h>

#include <charconv>

#include "cli/child.h"
#include "cli/extension.h"
#include "cli/flags.h"
#include "cli/report.h"
#include "cli/scratch.h"
#include "cli/simulation/power_cut.h"
#include "cli/simulation/recording.h"
#include "cli/simulation/trace.h"
#include "os/json.h"
#include "os/pinned.h"
#include "store/store.h"

namespace nv::cli {
namespace {

namespace fs = std::filesystem;

struct Plan {
  std::string checker;
  uint64_t cuts = 200;
  uint64_t seed = std::random_device()() % 1'000'000;
  double time = 5;
  double timeout = 60;
};

struct Failure {
  uint64_t seed;
  std::string ending;
  std::string output;
};

Duration in_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

fs::path kept_path(uint64_t seed) { return "crashtest-" + std::to_string(seed); }

// Away from a terminal, the bar only grows.
class ProgressBar : os::Pinned {
 public:
  explicit ProgressBar(uint64_t total) : total_(total) { std::cerr << (redraws_ ? "" : "["); }
  ~ProgressBar() { std::cerr << (redraws_ ? "\n" : "] " + count() + "\n"); }

  void advance() {
    const size_t before = filled();
    ++done_;
    std::cerr << (redraws_ ? "\r[" + std::string(filled(), '#') + std::string(kWidth - filled(), '.') + "] " +
                                 count()
                           : std::string(filled() - before, '#'));
  }

 private:
  static constexpr size_t kWidth = 40;

  size_t filled() const { return done_ * kWidth / total_; }
  std::string count() const { return std::to_string(done_) + "/" + std::to_string(total_); }

  bool redraws_ = isatty(STDERR_FILENO) != 0;
  uint64_t total_;
  uint64_t done_ = 0;
};

// A program finds no difference between a store that vanished and an empty one, but a tool would.
void save_for_checker(const SimulatedStore& after, const fs::path& path) {
  after.save(path);
  if (exists(path / name_of(store::FileId::kSuperblock))) return;
  store::Error error;
  if (!std::make_unique<store::Store>()->open(path.c_str(), {}, error))
    throw std::runtime_error(error.message.c_str());
}

std::optional<Failure> run_checker(const Plan& plan, uint64_t seed, const fs::path& directory) {
  const auto body = [&] {
    direct_to(directory);
    unsetenv("NVTHREADS_FRESH");
    return execl("/bin/sh", "sh", "-c", plan.checker.c_str(), nullptr);
  };
  const Duration deadline = os::now() + in_seconds(plan.timeout);
  const auto status = run_child({directory / store::kOutputFile, directory / "verdict", true}, body,
                                [&] { return os::now() >= deadline; });
  if (status == 0) return std::nullopt;
  return Failure{seed, status ? describe_status(*status) : "did not end within --timeout",
                 read_whole(directory / "verdict")};
}

// The threads of another run would interleave differently, so a seed replays only with its recording.
void keep(const fs::path& recording, const SimulatedStore& after, uint64_t seed) {
  const fs::path kept = kept_path(seed);
  if (recording == kept) return;
  if (exists(kept) && !exists(kept / kIdentityFile))
    throw std::runtime_error("cannot keep the failure, because " + kept.string() + " exists");
  for (const char* store : {kInitialStore, store::kSimulatedStore}) remove_all(kept / store);
  create_directories(kept);
  for (const char* name : {kIdentityFile, store::kTraceFile, store::kOutputFile})
    copy_file(recording / name, kept / name, fs::copy_options::overwrite_existing);
  if (exists(recording / kInitialStore)) SimulatedStore(recording / kInitialStore).save(kept / kInitialStore);
  save_for_checker(after, kept / store::kSimulatedStore);
}

// Each cut has a seed of its own, counting up from the plan's. They are made in order of time.
std::optional<Failure> cut_and_check(const Plan& plan, const fs::path& recording, const fs::path& directory) {
  const Trace trace(recording);
  const std::string output = read_whole(recording / store::kOutputFile);
  std::vector<std::pair<size_t, uint64_t>> cuts;
  for (uint64_t i = 0; i < plan.cuts; ++i) cuts.emplace_back(trace.choose_cut(plan.seed + i), plan.seed + i);
  std::ranges::sort(cuts);
  SimulatedStore store(recording / kInitialStore);
  ProgressBar progress(cuts.size());
  for (size_t done = 0; const auto& [position, seed] : cuts) {
    while (done < position) store.apply(trace[done++]);
    const SimulatedStore after = store.after_power_cut(seed);
    save_for_checker(after, directory / store::kSimulatedStore);
    write_whole(directory / store::kOutputFile,
                std::string_view(output).substr(
                    0, position < trace.size() ? trace[position].output_size : output.size()));
    if (auto failure = run_checker(plan, seed, directory)) return keep(recording, after, seed), failure;
    progress.advance();
  }
  return std::nullopt;
}

template <class Number>
bool read_number(const Flags& flags, const std::string& flag, Number least, Number most, Number& number) {
  if (!flags.has(flag)) return true;
  const std::string& text = flags.value(flag);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size() && number >= least && number <= most)
    return true;
  std::ostringstream reason;
  reason << "--" << flag << " cannot be \"" << text << "\"; valid: a number from " << least << " to " << most;
  return complain(kWrongUsage, reason.str()), false;
}

void report(const Plan& plan, const std::optional<Failure>& failure, bool as_json) {
  if (as_json) {
    os::Json json;
    json.add("passed", !failure, "cuts", plan.cuts, "seed", failure ? failure->seed : plan.seed);
    if (failure)
      json.add("checker", failure->ending, "output", failure->output, "kept",
               kept_path(failure->seed).string());
    std::cout << json.finish();
  } else if (failure) {
    std::cout << failure->output << (failure->output.empty() || failure->output.ends_with('\n') ? "" : "\n")
              << "FAILED: after a power cut, the checker " << failure->ending
              << ".\nThe store as the cut left it is "
              << (kept_path(failure->seed) / store::kSimulatedStore).string()
              << ". To replay the cut, run the same command here with --seed " << failure->seed << '\n';
  } else {
    std::cout << "Passed " << counted(plan.cuts, "power cut") << " (seed " << plan.seed << ")\n";
  }
}

}  // namespace

int crashtest(Arguments arguments) {
  Flags flags;
  if (const auto status =
          flags.parse(arguments, {{"json"}, {"check", "cuts", "seed", "time", "timeout"}, {}, true}))
    return *status;
  if (!flags.has("check") || flags.value("check").empty()) return complain_of_usage("no checker was given");
  Plan plan{flags.value("check")};
  const auto settings = read_settings();
  if (!settings || !read_number<uint64_t>(flags, "cuts", 1, 100'000'000, plan.cuts) ||
      !read_number<uint64_t>(flags, "seed", 0, UINT64_MAX, plan.seed) ||
      !read_number(flags, "time", 0.001, 86400.0, plan.time) ||
      !read_number(flags, "timeout", 0.001, 86400.0, plan.timeout)) {
    return kWrongUsage;
  }
  for (Extension* extension : extensions()) {
    if (const char* reason = extension->why_no_crashtest()) return complain(kWrongUsage, reason);
  }
  catch_interruptions();
  const Scratch scratch(fs::temp_directory_path() / "nvthreads-crashtest");
  fs::path recording = kept_path(plan.seed);
  if (flags.has("seed") && read_whole(recording / kIdentityFile) == identify(flags.program())) {
    std::cerr << "Replaying the cut that is kept in " << recording.string() << '\n';
    plan.cuts = 1;
  } else {
    std::cerr << "Recording " << flags.program()[0]
              << (flags.has("seed") && exists(recording) ? ", which has changed since that seed was kept\n"
                                                         : "\n");
    recording = scratch.path / "recording";
    record(flags.program(), settings->store.c_str(), in_seconds(plan.time), recording);
  }
  const std::optional<Failure> failure = cut_and_check(plan, recording, scratch.path / "cut");
  report(plan, failure, flags.has("json"));
  return failure ? kFailed : kFine;
}

}  // namespace nv::cli
