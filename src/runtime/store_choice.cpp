#include "runtime/store_choice.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "config/rank.h"
#include "os/files/line_reader.h"
#include "os/files/paths.h"
#include "os/files/process_status.h"
#include "process/process.h"
#include "store/checksum.h"
#include "store/directory.h"
#include "store/unnamed_file.h"

namespace nv::runtime {
namespace {

struct OwnersNotes {
  std::span<os::Text> all;  // Like "NVTHREADS_OWNER=pid:path". The environment points to them.
};
NV_SHARED_STATE(OwnersNotes, notes, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Empty unless this process left it, before an exec.
std::string_view read_note(std::string_view name) {
  std::string_view note = variable(name.data());
  if (note.empty() || os::take_number(note) != static_cast<uint64_t>(process::program_pid())) return {};
  os::take_until(note, ':');
  return note;
}

// Only taking some of the room shows whether a quota allows it.
bool can_hold_temporary_store(const os::Text& path) {
  constexpr size_t kLeastRoom = 4 * kMiB;
  constexpr size_t kFirstFiles = 256 * kKiB;
  os::File directory;
  os::File file;
  return path.view().starts_with('/') && store::make_directories(path.view()) == 0 &&
         directory.open(path.c_str(), O_RDONLY | O_DIRECTORY) == 0 && directory.free_space() >= kLeastRoom &&
         store::create_unnamed(directory, file) == 0 && file.allocate({0, kFirstFiles}) == 0;
}

}  // namespace

void insert_rank(os::Text& path, const char* variable) {
  if (os::Text reason; !config::insert_rank(path, variable, reason)) os::fatal(reason);
}

void make_absolute(os::Text& path) {
  if (path.empty() || path.view().starts_with('/')) return;
  if (const os::Text directory = os::current_directory(); !directory.empty())
    path = os::Text::of(directory, "/", path);
}

void complete_paths(config::Settings& settings, bool has_names) {
  insert_rank(settings.store, "NVTHREADS_STORE");
  insert_rank(settings.replica, "NVTHREADS_REPLICA");
  insert_rank(settings.stats, "NVTHREADS_STATS");
  if (has_names && settings.store.empty()) settings.store.add(program_invocation_short_name, ".nvstore");
  for (os::Text* path : {&settings.store, &settings.replica, &settings.stats, &settings.simulation})
    make_absolute(*path);
}

os::Text place_temporary_store() {
  const std::string_view state = variable("XDG_STATE_HOME");
  const os::Text home = state.empty() ? os::Text::of(variable("HOME"), "/.local/state/nvthreads")
                                      : os::Text::of(state, "/nvthreads");
  const bool has_home = !state.empty() || !variable("HOME").empty();
  const std::string_view places[] = {has_home ? home.view() : "", variable("TMPDIR"), "/tmp", "/dev/shm"};
  for (const std::string_view place : places) {
    if (os::Text path = os::Text::of(place); can_hold_temporary_store(path)) return path;
  }
  return {};
}

// A program is known by the name that its default store has, so that it may be moved and rebuilt.
store::User describe_user(const Plan& plan, bool starts_afresh, const os::Text& path) {
  const bool keeps_heap = plan.persist() == config::Persist::kHeap;
  store::User user{keeps_heap ? store::Persists::kHeap : store::Persists::kNamed,
                   plan.settings.was_given("persist")};
  if (!starts_afresh) return user;
  const std::string_view name = program_invocation_short_name;
  user.afresh_id = store::checksum(std::as_bytes(std::span(name))) | 1;
  user.has_own_store = os::Text::of("/", path).view().ends_with(os::Text::of("/", name, ".nvstore").view());
  return user;
}

// Other threads may be reading the environment, so it is replaced whole and the old array is kept.
void mark_as_owner(const config::Settings& settings) {
  const auto is_for_owner = [](std::string_view entry) {
    const std::string_view name = os::take_until(entry, '=');
    const config::Option* option = config::find_option(os::from(name, name.find('_') + 1));
    return option != nullptr && (option->traits & config::kForOwner) != 0 &&
           option->variable().view() == name;
  };
  size_t count = 0;
  bool found = false;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry, ++count)
    found |= is_for_owner(*entry);
  if (!found) return;
  const long memory = process::map_shared(0, 2 * sizeof(os::Text) + (count + 3) * sizeof(char*));
  if (os::failed(memory)) os::fatal("cannot copy the environment: ", os::Errno{memory});
  char** copy = at<char*>(memory + 2 * sizeof(os::Text));
  char** end = std::remove_copy_if(environ, environ + count, copy, [&](std::string_view entry) {
    return is_for_owner(entry) || entry.starts_with(config::kOwnerVariable);
  });
  os::Text* note = at<os::Text>(memory);
  const auto leave_note = [&](const char* setting, std::string_view name, const os::Text& path) {
    if (variable(setting).empty() && read_note(name).empty()) return;
    *end++ = const_cast<char*>(
        std::construct_at(note++)->add(name, "=", process::program_pid(), ":", path).c_str());
  };
  leave_note("NVTHREADS_STORE", config::kOwnerVariable, settings.store);
  leave_note("NVTHREADS_REPLICA", config::kOwnersReplicaVariable, settings.replica);
  notes.all = {at<os::Text>(memory), note};
  environ = copy;
}

void renew_owners_notes() {
  for (os::Text& note : notes.all) {
    std::string_view rest = note.view();
    const std::string_view name = os::take_until(rest, '=');
    os::take_until(rest, ':');
    note = os::Text::of(name, "=", process::program_pid(), ":", rest);
  }
}

// A program that is given another store does not get this one's replica.
void reclaim_store(config::Settings& settings) {
  if (!variable("NVTHREADS_STORE").empty()) return;
  if (const std::string_view store = read_note(config::kOwnerVariable); !store.empty())
    settings.store = os::Text::of(store);
  if (const std::string_view replica = read_note(config::kOwnersReplicaVariable);
      !replica.empty() && variable("NVTHREADS_REPLICA").empty())
    settings.replica = os::Text::of(replica);
}

void disown(config::Settings& settings) {
  settings.store.clear();
  settings.replica.clear();
  settings.stats.clear();
}

// Of the two locks that a writer holds, that on the directory is always in this kernel's table.
bool is_held_by_ancestor(const os::Text& path) {
  struct stat directory {};
  if (os::sys(SYS_stat, path.c_str(), &directory) != 0) return false;
  const os::Text inode = os::Text::of(":", directory.st_ino, " ");
  // A line is like "1: FLOCK  ADVISORY  WRITE pid major:minor:inode 0 EOF".
  constexpr std::string_view kWrite = " WRITE ";
  os::LineReader locks("/proc/locks");
  while (std::optional<std::string_view> line = locks.next()) {
    const size_t start = line->find(kWrite);
    if (start == std::string_view::npos || line->find(inode.view()) == std::string_view::npos) continue;
    line->remove_prefix(start + kWrite.size());
    const uint64_t holder = os::take_number(*line);
    for (auto pid = static_cast<uint64_t>(os::sys(SYS_getppid)); pid != 0;
         pid = os::ProcessStatus(static_cast<long>(pid))[os::ProcessStatus::kParent]) {
      if (pid == holder) return true;
    }
  }
  return false;
}

}  // namespace nv::runtime
