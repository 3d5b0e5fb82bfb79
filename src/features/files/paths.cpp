#include "features/files/files.h"

#include <fcntl.h>
#include <unistd.h>

#include "commit/state.h"
#include "features/files/options.h"
#include "os/files/paths.h"
#include "os/syscall.h"

namespace nv::files {
namespace {

os::Text if_named(const os::Text& path) {
  const bool is_gone = path.view().ends_with(" (deleted)") && os::sys(SYS_access, path.c_str(), F_OK) != 0;
  return path.view().starts_with('/') && !is_gone ? path : os::Text();
}

constexpr size_t kNowhere = std::string_view::npos;

// Removes a bracket expression, or one character, from the front, and says whether it stands for `wanted`.
bool take_character(std::string_view& pattern, char wanted) {
  const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
  const size_t first = negated ? 2 : 1;
  if (const size_t end = pattern[0] == '[' ? pattern.find(']', first + 1) : kNowhere; end != kNowhere) {
    bool found = false;
    for (size_t i = first; i < end; ++i) {
      const auto least = static_cast<unsigned char>(pattern[i]);
      if (i + 2 < end && pattern[i + 1] == '-') i += 2;
      found |= static_cast<unsigned char>(wanted) >= least &&
               static_cast<unsigned char>(wanted) <= static_cast<unsigned char>(pattern[i]);
    }
    pattern.remove_prefix(end + 1);
    return found != negated;
  }
  const size_t length = pattern[0] == '\\' && pattern.size() > 1 ? 2 : 1;
  const bool matches = pattern[0] == '?' || pattern[length - 1] == wanted;
  pattern.remove_prefix(length);
  return matches;
}

bool matches_name(std::string_view pattern, std::string_view name) {
  // Only the last star ever needs to take more.
  std::string_view after_star;
  size_t star_end = kNowhere;
  for (size_t next = 0; next < name.size();) {
    if (pattern.starts_with('*')) {
      after_star = pattern = os::from(pattern, 1);
      star_end = next;
    } else if (!pattern.empty() && take_character(pattern, name[next])) {
      ++next;
    } else if (star_end != kNowhere) {
      pattern = after_star;
      next = ++star_end;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*') == kNowhere;
}

bool matches_path(std::string_view pattern, std::string_view path) {
  while (!pattern.empty() && !path.empty()) {
    if (!matches_name(os::take_until(pattern, '/'), os::take_until(path, '/'))) return false;
  }
  return pattern.empty() && path.empty();
}

// What comes before the first wildcard is resolved as the file's path was, and only now: it may be new.
bool matches_pattern(std::string_view pattern, std::string_view path) {
  const size_t wildcard = pattern.find_first_of("*?[\\");
  if (pattern.find('/') == kNowhere && matches_name(pattern, os::base_name_of(path))) return true;
  const size_t plain = wildcard == kNowhere ? pattern.size() : pattern.rfind('/', wildcard) + 1;
  if (plain == 0) return false;
  const os::Text start =
      resolve_name(AT_FDCWD, os::Text::of(pattern.starts_with('/') ? "" : state.first_directory.c_str(), "/",
                                          os::before(pattern, plain))
                                 .c_str());
  if (wildcard == kNowhere) return start.view() == path;
  const size_t length = start.view() == "/" ? 0 : start.view().size();
  return !start.empty() && path.starts_with(start.view()) && os::from(path, length).starts_with('/') &&
         matches_path(os::from(pattern, plain), os::from(path, length + 1));
}

}  // namespace

os::Text path_of(int descriptor) { return if_named(os::path_of(descriptor)); }

os::Text resolve_name(int directory, const char* path) {
  os::Text found = if_named(os::path_of(directory, path));
  if (!found.empty()) return found;
  found = if_named(os::path_of(directory, os::Text::of(os::directory_of(path), ".").c_str()));
  return found.empty() ? found : found.add(found.view() == "/" ? "" : "/", os::base_name_of(path));
}

os::Text real_store_path() { return commit::the_store->directory().real_path(); }

bool is_chosen(std::string_view path) {
  for (std::string_view rest = options.globs.view(); !rest.empty() && !path.empty();) {
    if (const std::string_view pattern = os::take_until(rest, ':');
        !pattern.empty() && matches_pattern(pattern, path))
      return true;
  }
  return false;
}

}  // namespace nv::files
