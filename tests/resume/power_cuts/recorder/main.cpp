// Runs a command, writes down what it does under a directory, and exits as a shell would report its end.
//
// Usage: record NAME=VALUE... -- COMMAND...
//   root=DIRECTORY   what is recorded
//   trace=FILE       where the operations go
//   boot=FILE        stands in for the kernel's boot id
//   only=steps       leaves files out, which is quicker
//   syncs=slow       makes some syncs take milliseconds
//   mount=DIRECTORY  becomes a mount of its own, so that no link or rename crosses its edge
//   append=FILE      is opened as the standard output, as by a shell's >>
//   signal=NUMBER    is sent once the job has announced steps=N steps, and then made operations=N operations
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <iostream>
#include <map>

#include "resume/power_cuts/recorder/tracer.h"

namespace nvtest {
namespace {

using Options = std::map<std::string, std::string>;

constexpr int kRecorderFailed = 125;

void enter_mount_namespace() {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  if (unshare(CLONE_NEWNS) != 0) {
    or_throw(unshare(CLONE_NEWUSER | CLONE_NEWNS), "unshare");
    std::ofstream("/proc/self/setgroups") << "deny";
    std::ofstream("/proc/self/uid_map") << user + " " + user + " 1";
    std::ofstream("/proc/self/gid_map") << group + " " + group + " 1";
  }
  or_throw(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "mount privately");
}

void bind_over(const std::string& source, const std::string& target) {
  or_throw(mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr), "mount " + target);
}

[[noreturn]] void become(char** command, const Options& options, const Descriptor& gate) {
  char nothing = 0;
  or_throw(read(gate.get(), &nothing, 1), "wait for the tracer");
  stop_at_calls(!options.contains("only"));
  if (options.contains("append")) {
    const std::string& path = options.at("append");
    const Descriptor output(or_throw(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0666), path));
    or_throw(dup2(output.get(), STDOUT_FILENO), "dup2");
  }
  execv(command[0], command);
  throw std::system_error(errno, std::generic_category(), command[0]);
}

class Interrupter {
 public:
  Interrupter(const Options& options, pid_t child) : child_(child) {
    if (!options.contains("signal")) return;
    signal_ = std::stoi(options.at("signal"));
    steps_ = std::stoul(options.at("steps"));
    operations_ = std::stoul(options.at("operations"));
  }

  void count(const Operation& operation) {
    if (steps_ > 0) {
      steps_ -= operation.kind == Operation::kStep ? 1 : 0;
    } else if (operations_ > 0) {
      --operations_;
    } else if (signal_ != 0) {
      kill(child_, std::exchange(signal_, 0));
    }
  }

 private:
  pid_t child_;
  int signal_ = 0;
  size_t steps_ = 0;
  size_t operations_ = 0;
};

int record(char** command, const Options& options) {
  enter_mount_namespace();
  bind_over(options.at("boot"), "/proc/sys/kernel/random/boot_id");
  if (options.contains("mount")) bind_over(options.at("mount"), options.at("mount"));

  Pipe gate = make_pipe();
  const pid_t child = or_throw(fork(), "fork");
  if (child == 0) {
    gate.writer = {};
    become(command, options, gate.reader);
  }
  std::ofstream trace(options.at("trace"), std::ios::binary);
  trace.exceptions(std::ios::failbit | std::ios::badbit);
  Interrupter interrupter(options, child);
  Tracer tracer(child, options.at("root"), options.contains("syncs"), [&](const Operation& operation) {
    write_operation(trace, operation);
    interrupter.count(operation);
  });
  gate.writer = {};
  const int status = tracer.run();
  trace.close();
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace
}  // namespace nvtest

int main(int argc, char** argv) {
  nvtest::Options options;
  int next = 1;
  for (; next < argc && std::string_view(argv[next]) != "--"; ++next) {
    const std::string option = argv[next];
    options[option.substr(0, option.find('='))] = option.substr(option.find('=') + 1);
  }
  try {
    if (next + 1 >= argc) throw std::runtime_error("there is no command");
    return nvtest::record(&argv[next + 1], options);
  } catch (const std::exception& error) {
    std::cerr << "record: " << error.what() << '\n';
    return nvtest::kRecorderFailed;
  }
}
