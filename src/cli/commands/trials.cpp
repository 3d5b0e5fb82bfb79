#include "cli/commands/trials.h"

#include <rapidjson/document.h>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <map>

#include "cli/child.h"
#include "cli/cli.h"
#include "cli/commands/subject.h"
#include "os/clock.h"

namespace nv::cli {
namespace {

using Environment = std::map<std::string, std::string>;

// Long enough for an NFS server's period of grace.
constexpr Duration kTrialLimit = 120s;

std::string text_of(const std::filesystem::path& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

// A trial must not touch the user's store. Of the settings, only that for slow paths is the machine's.
void forget_settings() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::string_view(*entry).find('='));
    if (name.starts_with("NVTHREADS_") && name != "NVTHREADS_PATCH") names.push_back(name);
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

// `signal` is the one by which the subject must end, or 0 if it must succeed.
Trouble run_subject(const std::filesystem::path& directory, std::string part, const Environment& settings,
                    int signal = 0) {
  std::string command = std::filesystem::read_symlink("/proc/self/exe");
  const auto become_subject = [&] {
    forget_settings();
    for (const auto& [name, value] : settings) setenv(name.c_str(), value.c_str(), 1);
    std::string verb = "doctor";
    std::string flag = std::string("--") + kSubjectFlag;
    char* arguments[] = {command.data(), verb.data(), flag.data(), part.data(), nullptr};
    return become_program({&arguments[0], std::size(arguments) - 1});
  };
  const Duration deadline = os::now() + kTrialLimit;
  const std::filesystem::path output = directory / "output";
  const std::optional<int> status =
      run_child({"/dev/null", output, true}, become_subject, [&] { return os::now() > deadline; });
  if (!status) return "the trial hung";
  if (signal != 0 ? WIFSIGNALED(*status) && WTERMSIG(*status) == signal : *status == 0) return std::nullopt;
  const std::string said = text_of(output);
  return said.empty() ? "the trial " + describe_status(*status) : said.substr(0, said.find('\n'));
}

}  // namespace

Trouble try_threads(const std::filesystem::path& directory) {
  return run_subject(directory, "threads", {{"XDG_STATE_HOME", directory}});
}

Trouble try_recovery(const std::filesystem::path& directory, const std::string& pages) {
  const Environment settings = {
      {"NVTHREADS_STORE", directory / pages}, {"NVTHREADS_PERSIST", "named"}, {"NVTHREADS_PAGES", pages}};
  const Trouble trouble = run_subject(directory, "crash", settings, SIGKILL);
  return trouble ? trouble : run_subject(directory, "recover", settings);
}

Trouble try_common_calls(const std::filesystem::path& directory) {
  const std::filesystem::path statistics = directory / "statistics";
  std::string slow;
  for (const CommonCall& call : common_calls()) {
    const Environment settings = {{"NVTHREADS_PERSIST", "none"}, {"NVTHREADS_STATS", statistics}};
    if (Trouble trouble = run_subject(directory, call.name, settings)) return trouble;
    rapidjson::Document report;
    report.Parse(text_of(statistics).c_str());
    if (!report.IsObject() || !report.HasMember("traps")) return "the trial left no statistics";
    if (report["traps"].GetInt64() >= kCommonCallRounds)
      slow.append(slow.empty() ? "" : ", ").append(call.name);
  }
  return slow.empty() ? Trouble() : "these take a signal each time: " + slow;
}

}  // namespace nv::cli
