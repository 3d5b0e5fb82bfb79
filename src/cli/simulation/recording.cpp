#include "cli/simulation/recording.h"

#include <sys/wait.h>

#include <fstream>
#include <sstream>

#include "cli/child.h"
#include "cli/copy.h"
#include "cli/executable.h"
#include "cli/report.h"
#include "cli/simulation/power_cut.h"
#include "cli/simulation/trace.h"
#include "config/settings.h"
#include "store/checksum.h"

namespace nv::cli {
namespace {

// All of it is held in memory.
constexpr size_t kLargestTrace = 256 * kMiB;

void copy_store(const std::string& from, const std::filesystem::path& to) {
  store::Error error;
  store::Directory directory;
  Copy copy(directory);
  if (!open_new_directory(to, directory, error) ||
      !read_consistently(from, error,
                         [&](const auto& snapshot) { return copy.update(snapshot, false, error); }) ||
      !copy.finish(error)) {
    throw std::runtime_error(error.message.c_str());
  }
}

}  // namespace

std::string read_whole(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

void write_whole(const std::filesystem::path& path, std::string_view contents) {
  if (!(std::ofstream(path, std::ios::binary) << contents).flush())
    throw std::runtime_error("cannot write " + path.string());
}

std::string identify(Arguments program) {
  std::string identity;
  // An argument may be a script, or the real program behind a wrapper.
  for (const char* argument : program) {
    const std::string file = find_executable(argument).value_or(argument);
    std::error_code ignored;
    const std::string contents =
        std::filesystem::is_regular_file(file, ignored) && std::filesystem::file_size(file, ignored) < kGiB
            ? read_whole(file)
            : "";
    identity +=
        printable(argument) + " " + hexadecimal(store::checksum(std::as_bytes(std::span(contents)))) + "\n";
  }
  for (const config::Option& option : config::options()) {
    if (const char* value = std::getenv(option.variable().c_str()))
      identity += std::string(option.name) + "=" + printable(value) + "\n";
  }
  return identity;
}

void direct_to(const std::filesystem::path& simulation) {
  setenv("NVTHREADS_SIMULATION", simulation.c_str(), 1);
  setenv("NVTHREADS_STORE", (simulation / store::kSimulatedStore).c_str(), 1);
  unsetenv("NVTHREADS_REPLICA");
}

void record(Arguments program, const std::string& initial, Duration limit,
            const std::filesystem::path& directory) {
  start_trace(directory, {});
  write_whole(directory / kIdentityFile, identify(program));
  if (!initial.empty() && std::filesystem::exists(initial) && !std::filesystem::is_empty(initial)) {
    copy_store(initial, directory / kInitialStore);
    SimulatedStore(directory / kInitialStore).save(directory / store::kSimulatedStore);
  }
  const auto body = [&] {
    direct_to(directory);
    // Frequent commits and truncations give a short run more states to fail in.
    setenv("NVTHREADS_INTERVAL", "0.005", 0);
    setenv("NVTHREADS_LOG_SIZE", "1M", 0);
    return become_program(program);
  };
  const Duration deadline = os::now() + limit;
  const auto status = run_child({"", directory / store::kOutputFile, false}, body, [&] {
    return os::now() >= deadline || file_size(directory / store::kTraceFile) >= kLargestTrace;
  });
  if (status && *status != 0 && !(WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL))
    throw std::runtime_error(program[0] + (" " + describe_status(*status)) + " before any power was cut");
  if (file_size(directory / store::kTraceFile) == sizeof(store::Faults))
    throw std::runtime_error(program[0] + std::string(" opened no store, so there is nothing to test"));
  remove_all(directory / store::kSimulatedStore);
}

}  // namespace nv::cli
