#include "support/process_tree.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "support/descriptor.h"
#include "support/wait.h"

namespace nvtest {
namespace {

using ChildrenByParent = std::map<pid_t, std::vector<pid_t>>;

// Empty if the process has ended.
std::optional<pid_t> parent_of(const std::filesystem::path& proc_entry) {
  const Descriptor file(open((proc_entry / "stat").c_str(), O_RDONLY | O_CLOEXEC));
  char buffer[1024];
  const ssize_t length = file.get() < 0 ? 0 : read(file.get(), buffer, sizeof buffer);
  if (length <= 0) return std::nullopt;

  // The name may hold anything, so fields are counted from its closing parenthesis.
  const std::string line(buffer, length);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  constexpr int kFieldsBeforeThreadCount = 15;
  std::string skipped;
  for (int i = 0; i < kFieldsBeforeThreadCount; i++) fields >> skipped;
  int threads = 0;
  fields >> threads;

  // A process whose first thread has exited shows as a zombie while the others still run.
  if (state == 'X' || (state == 'Z' && threads <= 1)) return std::nullopt;
  return parent;
}

ChildrenByParent scan_processes() {
  ChildrenByParent children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    if (const auto parent = parent_of(entry.path())) children[*parent].push_back(std::stoi(name));
  }
  return children;
}

}  // namespace

std::vector<pid_t> workers_of(pid_t parent) {
  std::vector<pid_t> children = scan_processes()[parent];
  std::erase_if(children, [](pid_t child) {
    std::string name;
    return std::ifstream("/proc/" + std::to_string(child) + "/comm") >> name && name == "nvthreads";
  });
  return children;
}

std::vector<pid_t> descendants_of(pid_t ancestor) {
  if (ancestor <= 0) throw std::invalid_argument("not a pid: " + std::to_string(ancestor));
  ChildrenByParent children = scan_processes();
  std::vector<pid_t> found = children[ancestor];
  for (size_t i = 0; i < found.size(); i++) {
    const std::vector<pid_t> next = std::exchange(children[found[i]], {});
    found.insert(found.end(), next.begin(), next.end());
  }
  return found;
}

bool send_signal(pid_t pid, int signal) {
  if (pid <= 0) throw std::invalid_argument("not a pid: " + std::to_string(pid));
  return kill(pid, signal) == 0;
}

void kill_descendants_of(pid_t ancestor) {
  eventually([&] {
    const std::vector<pid_t> victims = descendants_of(ancestor);
    for (const pid_t victim : victims) send_signal(victim, SIGKILL);
    return victims.empty();
  });
}

}  // namespace nvtest
