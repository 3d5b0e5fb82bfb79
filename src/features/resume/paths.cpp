#include "features/resume/paths.h"

#include "features/resume/job.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

// Takes the directory off the front. Everything lies under "/", which does not move.
bool take_directory(std::string_view& path, std::string_view directory) {
  if (directory.size() <= 1 || !os::is_within(path, directory)) return false;
  path.remove_prefix(directory.size());
  return true;
}

}  // namespace

os::Text portable(std::string_view absolute) {
  return take_directory(absolute, job.root.view()) ? os::Text::of(".", absolute) : os::Text::of(absolute);
}

os::Text located(std::string_view portable_path) {
  return portable_path.starts_with('.') ? os::Text::of(job.root, os::from(portable_path, 1))
                                        : os::Text::of(portable_path);
}

bool follow_move(os::Text& path) {
  std::string_view rest = path.view();
  if (take_directory(rest, job.root.view())) return false;
  for (size_t move = 0; move < std::min(job.moves, job.former_roots.size()); ++move) {
    if (!take_directory(rest, job.former_roots[move].view())) continue;
    path = os::Text::of(job.root, rest);
    return true;
  }
  return false;
}

os::Text parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return os::Text::of(".");
  return os::Text::of(std::string_view(path.data(), std::max<size_t>(slash, 1)));
}

os::Text resolved(int directory, const os::Text& path, bool follows) {
  if (follows) return os::path_of(directory, path.c_str());
  std::string_view name = path.view();
  while (name.size() > 1 && name.ends_with('/')) name.remove_suffix(1);
  os::Text parent = os::path_of(directory, parent_of(name).c_str());
  name = os::base_name_of(name);
  if (parent.empty() || name.empty()) return {};
  return parent.add(parent.view() == "/" ? "" : "/", name);
}

os::Text name_of_open(int descriptor) {
  const os::Text path = os::path_of(descriptor);
  const bool has_name =
      path.view().starts_with('/') && !is_synthetic(path.view()) && is_named(path, os::status_of(descriptor));
  return has_name ? path : os::Text();
}

bool is_named(const os::Text& path, const struct stat& status) {
  return status.st_nlink != 0 &&
         (!path.view().ends_with(" (deleted)") || os::status_at(path.c_str()).st_ino == status.st_ino);
}

bool is_synthetic(std::string_view path) { return path.starts_with("/proc/") || path.starts_with("/sys/"); }

uint64_t sum_of(std::string_view text) { return store::checksum(std::as_bytes(std::span(text))) | 1; }

void add_text(os::Array<char>& bytes, std::string_view text) {
  bytes.resize(bytes.size() + text.size());
  std::ranges::copy(text, bytes.end() - text.size());
}

}  // namespace nv::resume
