#include "resume/power_cuts/job_site.h"

#include <sys/mount.h>

#include "resume/fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

// From the job's directory.
const std::string kOutput = "../output/out";

std::string recorder_path() { return program_path("resume/power_cuts/record"); }

std::string option(const std::string& name, size_t value) { return name + "=" + std::to_string(value); }

}  // namespace

JobSite::JobSite(JobPlan plan) : plan_(std::move(plan)) {
  fs::create_directory(root());
  reboot();
  lay_out();
  finished_ = run_natively();
  finished_twice_ = run_natively();
  lay_out();
}

JobSite::~JobSite() { umount2(root().c_str(), MNT_DETACH); }

void JobSite::empty() const {
  for (const auto& entry : fs::directory_iterator(root())) remove_tree(entry.path());
}

void JobSite::replace_medium() const {
  umount2(root().c_str(), MNT_DETACH);
  if (mount("tmpfs", root().c_str(), "tmpfs", 0, "mode=0755") != 0) empty();
}

Command JobSite::command(Arguments arguments) const {
  return Command(dir_, std::move(arguments)).working_directory("root/job");
}

void JobSite::lay_out() const {
  replace_medium();
  for (const char* directory : {"stores", "output", "job/old"}) fs::create_directories(root() / directory);
  const std::pair<const char*, size_t> files[] = {
      {"input", 3000}, {"table", 200'000}, {"summary", 5000}, {"old/seldom", 100}, {"old/kept", 70'000}};
  for (const auto& [name, size] : files) {
    std::string text;
    while (text.size() < size) text += name + std::to_string(text.size());
    write_file(root() / "job" / name, text);
  }
  if (plan_.has_earlier_output) write_file(root() / "job" / kOutput, "an earlier job's output\n");
}

Listing JobSite::run_natively() const {
  const std::string script = "exec \"$@\" " + std::string(plan_.appends_output ? ">>" : ">") + kOutput;
  const Result result = command({"sh", "-c", script, "sh", program_path("resume/power_cuts/" + plan_.program),
                                 std::to_string(plan_.seed)})
                            .run();
  if (!result.ok()) throw std::runtime_error("the native run " + testing::PrintToString(result));
  return Listing(root());
}

void JobSite::reboot() {
  const std::string number = std::to_string(10'000'000 + ++boots_);
  write_file(dir_ / "boot", number + "-0000-4000-8000-0000" + number + "\n");
}

// A rollback that has been interrupted must end first.
std::vector<uint64_t> JobSite::earlier_commits() const {
  const fs::path undo = root() / kJobStore / "undo";
  std::vector<uint64_t> numbers;
  if (!exists(undo / "2") || file_size(undo / "2") != 0 || is_symlink(undo / "back")) return numbers;
  for (const auto& entry : fs::directory_iterator(undo)) {
    if (entry.path().extension() == ".map") numbers.push_back(std::stoull(entry.path().stem()));
  }
  std::ranges::sort(numbers);
  if (!numbers.empty()) numbers.pop_back();
  return numbers;
}

RecordedRun JobSite::record(const Interruption& interruption, uint64_t from) const {
  return run_with({option("signal", interruption.signal), option("steps", interruption.steps),
                   option("operations", interruption.operations)},
                  from);
}

RecordedRun JobSite::run() const { return run_with({"only=steps"}, 0); }

RecordedRun JobSite::run_with(Arguments options, uint64_t from) const {
  Command recorder = command({recorder_path(), "root=" + root().string(),
                              "trace=" + (dir_ / "trace").string(), "boot=" + (dir_ / "boot").string()});
  if (plan_.has_store_apart) options.push_back("mount=" + (root() / kJobStore.parent_path()).string());
  if (plan_.has_slow_syncs) options.emplace_back("syncs=slow");
  if (plan_.appends_output) options.push_back("append=" + kOutput);
  options.insert(options.end(), {"--", command_path(), "run", "--resume", "--interval=0.001",
                                 "--store=../" + kJobStore.string()});
  if (!plan_.appends_output) options.push_back("--output=" + kOutput);
  if (plan_.has_short_log) options.emplace_back("--log-size=64K");
  options.emplace_back(plan_.seed % 2 == 0 ? "--tracking=kernel" : "--tracking=checksums");
  if (plan_.keeps_commits) options.emplace_back("--keep=6");
  if (from != 0) options.push_back(option("--from", from));
  options.insert(options.end(),
                 {"--", program_path("resume/power_cuts/" + plan_.program), std::to_string(plan_.seed)});
  for (std::string& argument : options) recorder.arg(std::move(argument));

  Result result = recorder.run();
  if (result.timed_out || result.err.find("record: ") != std::string::npos)
    throw std::runtime_error("a recorded run " + testing::PrintToString(result));
  return {std::move(result), read_operations(dir_ / "trace")};
}

Result record_script(const std::string& script) {
  const TempDir dir;
  write_file(dir / "boot", "");
  fs::create_directory(dir / "root");
  return Command(dir, {recorder_path(), "root=" + (dir / "root").string(), "trace=../trace", "boot=../boot",
                       "--", "/bin/sh", "-c", script})
      .working_directory("root")
      .run();
}

bool can_record_jobs() {
  const std::string complaint = record_script("true").err;
  return std::ranges::none_of(std::array{"record: unshare", "record: mount", "record: ptrace"},
                              [&](const char* denial) { return complaint.starts_with(denial); });
}

}  // namespace nvtest
