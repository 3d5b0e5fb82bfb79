#include "features/resume/undo/stash.h"

#include <climits>

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/syncing.h"
#include "features/resume/undo/undo_log.h"
#include "os/files/file.h"

namespace nv::resume {
namespace {

os::Text entry_of(const Stash& stash, const os::Text& side, const char* ending = "") {
  return os::Text::of(undo_directory(side), "/", stash.name(), ending);
}

// It is portable, or empty if there is none.
os::Text hidden_name_of(const Stash& stash) {
  return os::read_link(entry_of(stash, settings->store, ".link"));
}

void remove_hidden_name(const Stash& stash) {
  const os::Text name = hidden_name_of(stash);
  if (name.empty()) return;
  const os::Text path = located(name.view());
  os::sys(SYS_unlink, path.c_str());
  sync_path(parent_of(path.view()), SYS_fsync);
}

// The name goes as high as it can, where the job cannot remove or rename its directory; but no higher than
// the job's own directory, with which it must move. Whatever happens, the symbolic link leads to it.
long add_hidden_name(const Stash& stash, const os::Text& file) {
  const os::Text link = entry_of(stash, settings->store, ".link");
  const os::Text name = portable(file.view());
  for (size_t end = name.view().find('/'); end != std::string_view::npos;
       end = name.view().find('/', end + 1)) {
    const os::Text hidden = os::Text::of(std::string_view(name.c_str(), end + 1), kHiddenPrefix,
                                         os::Hex{sum_of(settings->store.view())}, "-", stash.name());
    const os::Text path = located(hidden.view());
    const os::Text directory = parent_of(path.view());
    if (os::sys(SYS_access, directory.c_str(), W_OK) != 0) continue;
    long result = os::sys(SYS_symlink, hidden.c_str(), link.c_str());
    if (result == 0) result = sync_path(undo_directory(settings->store), SYS_fsync);
    if (result != 0) return result;
    if (os::sys(SYS_link, file.c_str(), path.c_str()) == 0) return sync_path(directory, SYS_fsync);
    os::sys(SYS_unlink, link.c_str());
  }
  return 0;
}

long copy_to_replica(const Stash& stash, const os::Text& file) {
  long result = copy_file(file, entry_of(stash, settings->replica));
  if (const os::Text hidden = hidden_name_of(stash); result == 0 && !hidden.empty())
    result = os::sys(SYS_symlink, hidden.c_str(), entry_of(stash, settings->replica, ".link").c_str());
  return result != 0 ? result : sync_path(undo_directory(settings->replica), SYS_fsync);
}

}  // namespace

Stash Stash::named(std::string_view name) {
  const uint64_t epoch = os::take_number(name);
  os::take_until(name, '.');
  return {epoch, os::take_number(name)};
}

Stash Stash::find(const struct stat& status) {
  Stash found{};
  os::File directory;
  directory.open(undo_directory(settings->store).c_str(), O_RDONLY | O_DIRECTORY);
  directory.for_each_entry([&](const char* entry) {
    const Stash stash = named(entry);
    if (stash.number != 0 && stash.epoch >= found.epoch &&
        Inode::at(stash.path().c_str()) == Inode::of(status))
      found = stash;
  });
  return found;
}

os::Text Stash::path() const {
  const os::Text hidden = located(hidden_name_of(*this).view());
  return os::sys(SYS_access, hidden.c_str(), F_OK) == 0 ? hidden : entry_of(*this, settings->store);
}

// A name in the store would be lost with the store, which is what a replica is for.
long Stash::keep(const os::Text& file, const struct stat& status) const {
  discard();
  const os::Text kept = entry_of(*this, settings->store);
  const bool has_others = status.st_nlink > 1;
  long result = 0;
  if ((has_others && has_mirror()) || os::sys(SYS_link, file.c_str(), kept.c_str()) != 0) {
    result = copy_file(file, kept);
    if (result == 0 && has_others) result = add_hidden_name(*this, file);
  }
  if (result == 0) result = Opened(parent_of(kept.view()), O_RDONLY).call(SYS_fsync);
  if (result == 0 && has_mirror()) check_mirror(copy_to_replica(*this, file));
  return result;
}

void Stash::discard() const {
  remove_hidden_name(*this);
  for (const char* ending : {"", ".link"}) {
    os::sys(SYS_unlink, entry_of(*this, settings->store, ending).c_str());
    if (has_mirror()) os::sys(SYS_unlink, entry_of(*this, settings->replica, ending).c_str());
  }
}

long copy_file(const os::Text& from, const os::Text& to) {
  const Opened source(open_own_file(from, O_RDONLY));
  struct stat status {};
  long result = source.call(SYS_fstat, &status);
  if (result != 0) return result;
  const Opened copy(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  while ((result = copy.call(SYS_sendfile, source.number(), nullptr, kGiB)) > 0) {
  }
  for_each_extended(from, [&](const char* name) {
    const os::ScopedArray<char> value(XATTR_SIZE_MAX);
    if (const long size = source.call(SYS_fgetxattr, name, value.begin(), value.size()); size >= 0)
      copy.call(SYS_fsetxattr, name, value.begin(), size, 0);
  });
  const timespec times[] = {status.st_atim, status.st_mtim};
  const bool keeps_owner = copy.call(SYS_fchown, status.st_uid, status.st_gid) == 0;
  copy.call(SYS_fchmod, status.st_mode & (keeps_owner ? ALLPERMS : ACCESSPERMS));
  copy.call(SYS_utimensat, nullptr, &times[0], 0);
  return result != 0 ? result : copy.call(SYS_fsync);
}

}  // namespace nv::resume
