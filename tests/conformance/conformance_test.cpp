// Runs every program in this folder's subfolders natively, and under the library in each configuration.
#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "support/command.h"
#include "support/mode.h"
#include "support/paths.h"

namespace nvtest {
namespace {

struct Configuration {
  std::string name;
  std::map<std::string, std::string> settings;
  bool confined = false;
  size_t one_in = 1;  // So many of the programs, unless the suite runs at full length.

  // Private pages hide stores behind atomics, and only shared ones let the kernel write at any time.
  bool suits(const std::string& program) const {
    const auto pages = settings.find("NVTHREADS_PAGES");
    if (pages == settings.end() || pages->second == "shared") return true;
    return !program.starts_with("ring_") && (pages->second != "private" || !program.starts_with("atomics_"));
  }
};

std::vector<Configuration> configurations() {
  return {
      {"default", {}},
      {"default_confined", {}, true},
      {"tracked", {{"NVTHREADS_PAGES", "tracked"}}},
      {"tracked_unpatched", {{"NVTHREADS_PAGES", "tracked"}, {"NVTHREADS_PATCH", "0"}}, false, 5},
      {"tracked_by_page", {{"NVTHREADS_PAGES", "tracked"}, {"NVTHREADS_STORES", "pages"}}, false, 7},
      {"private", {{"NVTHREADS_PAGES", "private"}}},
      {"shared_unpatched", {{"NVTHREADS_PAGES", "shared"}, {"NVTHREADS_PATCH", "0"}}},
      {"volatile", {{"NVTHREADS_PERSIST", "none"}}},
  };
}

// The case "signal_masks" is signal/masks.c.
std::string conformance_path(std::string name) {
  name[name.find('_')] = '/';
  return program_path("conformance/" + name);
}

// From the sources, so that a case that was not built fails, and one that was deleted does not linger.
std::set<std::string> case_names() {
  std::set<std::string> names;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(source_dir() / "tests/conformance")) {
    const std::filesystem::path& path = entry.path();
    const std::string group = path.parent_path().filename();
    const bool is_source = path.extension() == ".c" || path.extension() == ".cpp";
    if (is_source && group != "conformance" && group != "plugins")
      names.insert(group + "_" + path.stem().string());
  }
  return names;
}

Duration deadline() {
  return std::chrono::seconds(soaking() || is_switched_on("NVTEST_EMULATED") ? 900 : 30);
}

// The number in an "expect signal N" or "expect exit N" line from common/check.h, or 0 without one.
int announced(const Result& result, const std::string& kind) {
  const std::string prefix = "expect " + kind + " ";
  const size_t at = result.out.find(prefix);
  return at == std::string::npos ? 0 : std::stoi(result.out.substr(at + prefix.size()));
}

bool ended_as_announced(const Result& result) {
  const int signal = announced(result, "signal");
  return signal != 0 ? result.signal == signal : result.exit_code == announced(result, "exit");
}

// The library reports a crash, with a backtrace. Otherwise it must be silent.
bool may_write_to_stderr(const Result& result) {
  return std::set{SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}.contains(result.signal);
}

Result run_natively(const std::string& name) {
  const TempDir dir;
  return Command(dir, {conformance_path(name)}).run(deadline());
}

class NativeConformance : public testing::TestWithParam<std::string> {};

TEST_P(NativeConformance, Passes) {
  const Result result = run_natively(GetParam());
  EXPECT_TRUE(ended_as_announced(result)) << result;
  EXPECT_EQ(result.err, "");
}

INSTANTIATE_TEST_SUITE_P(, NativeConformance, testing::ValuesIn(case_names()),
                         [](const auto& test) { return test.param; });

struct Trial {
  std::string name;
  Configuration configuration;
};

std::ostream& operator<<(std::ostream& stream, const Trial& trial) {
  for (const auto& [variable, value] : trial.configuration.settings)
    stream << variable << "=" << value << " ";
  return stream << "LD_PRELOAD=" << library_path() << " " << conformance_path(trial.name);
}

std::vector<Trial> trials() {
  std::vector<Trial> all;
  for (const Configuration& configuration : configurations()) {
    for (size_t count = 0; const std::string& name : case_names()) {
      const bool is_sampled = count++ % configuration.one_in == 0 || soaking();
      if (is_sampled && configuration.suits(name)) all.push_back({name, configuration});
    }
  }
  return all;
}

class Conformance : public testing::TestWithParam<Trial> {};

TEST_P(Conformance, MatchesNative) {
  const auto& [name, configuration] = GetParam();
  const TempDir dir;
  Command command(dir, {conformance_path(name)});
  command.preload().env(configuration.settings);
  if (configuration.confined) command.as_ordinary_user().under_docker_filter();

  const Result result = command.run(deadline());
  ASSERT_TRUE(ended_as_announced(result)) << result;
  EXPECT_TRUE(result.err.empty() || may_write_to_stderr(result)) << result;
  // This catches a program that ended well, but too early.
  EXPECT_EQ(result.out, run_natively(name).out);
}

INSTANTIATE_TEST_SUITE_P(, Conformance, testing::ValuesIn(trials()), [](const auto& test) {
  return test.param.name + "__" + test.param.configuration.name;
});

}  // namespace
}  // namespace nvtest
