#include "config/rank.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>

#include "os/syscall.h"

namespace nv::config {
namespace {

constexpr std::string_view kMark = "%r";

// Where the first mark is that is not part of the name of an existing file or directory.
size_t first_mark(std::string_view path) {
  size_t mark = path.find(kMark);
  while (mark != std::string_view::npos) {
    const size_t end = std::min(path.find('/', mark), path.size());
    struct stat status {};
    if (os::sys(SYS_lstat, os::Text::of(std::string_view(path.data(), end)).c_str(), &status) != 0) break;
    mark = path.find(kMark, end);
  }
  return mark;
}

// Empty, with a reason, if there is none.
std::string_view find_rank(os::Text& reason) {
  for (const char* variable : kRankVariables) {
    const char* value = std::getenv(variable);
    if (value == nullptr || value[0] == '\0') continue;
    const std::string_view rank = value;
    if (rank.size() <= 10 && rank.find_first_not_of("0123456789") == std::string_view::npos) return rank;
    reason.add(variable, " is \"", rank, "\", which is not a rank");
    return {};
  }
  reason.add("no rank is known: start the program with mpirun or srun, or set one of");
  for (const char* variable : kRankVariables)
    reason.add(variable == kRankVariables[0] ? " " : ", ", variable);
  return {};
}

}  // namespace

bool insert_rank(os::Text& path, std::string_view source, os::Text& reason) {
  std::string_view rest = path.view();
  size_t mark = first_mark(rest);
  if (mark == std::string_view::npos) return true;
  os::Text text;
  const std::string_view rank = find_rank(text);
  if (rank.empty()) return reason.add(source, " has %r in \"", path, "\", but ", text), false;
  for (; mark != std::string_view::npos; mark = rest.find(kMark)) {
    text.add(std::string_view(rest.data(), mark), rank);
    rest.remove_prefix(mark + kMark.size());
  }
  path = text.add(rest);
  return true;
}

}  // namespace nv::config
