#include "features/files/files.h"

#include <unistd.h>

#include "commit/commit.h"
#include "commit/state.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/children.h"
#include "features/files/store_mark.h"
#include "features/files/stored/claim.h"
#include "features/files/stored/recovery.h"
#include "heap/names.h"
#include "process/long_lock.h"

namespace nv::files {

NV_SHARED_STATE(State, state, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

bool program_uses_api() { return runtime::state.plan.program.uses_api; }

bool write_back(store::Store& store, store::Error& error) {
  Recovery recovery;
  recovery.may_empty = !program_uses_api();
  if (!holds_any()) recovery.wait = settings().wait;
  recovery.tap = commit::simulated_tap();
  return write_files_back(store, recovery, error);
}

// A store that is in use was recovered by the program that has it.
bool recover_in_turn(const char* store, store::Error& error) {
  os::File socket;
  claim(store, socket, os::kForever);
  return commit::visit_store(store, write_back, error) || error.code == EBUSY;
}

// Opening a store takes several syncs. What cannot be read is left for that to report.
bool may_hold_files(const char* path) {
  store::Directory directory;
  store::Error error;
  if (!directory.open(path, store::Access::kRead, {}, nullptr, error) || !directory.read_superblock(error))
    return error.code != ENOENT;
  return directory.superblock().log_size != 0 || directory.superblock().area_sizes[store::kNameArea] != 0;
}

Record record_of(const heap::Named& named) {
  if (named.version == kCopyInHeap) return *static_cast<const Record*>(named.object);
  Record record{};
  if (const Listing listing = *static_cast<const Listing*>(named.object); listing.is_plausible())
    peek_stored_segment(listing.segment, {0, sizeof record}, &record);
  return record;
}

}  // namespace

void recover_own_store() {
  const process::RuntimeScope scope;
  const process::LongLocked locked(runtime::state.open_lock);
  if (store::Error error; !runtime::state.store_is_ready && !recover(settings().store.c_str(), error))
    os::fatal(error.message);
}

// The store opens at the first mapping, so that it belongs to the process that has a use for it.
bool attach_own_store() {
  runtime::need_store();
  return runtime::own_store();
}

// A program that has the store recovered it when it opened it.
bool recover(const char* store, store::Error& error) {
  if (settings().fresh ||
      !(may_hold_files(store) || (!settings().replica.empty() && may_hold_files(settings().replica.c_str()))))
    return true;
  return recover_in_turn(store, error);
}

// Whoever can write the file can mark it, so a store of another user's is not to be trusted.
void recover_marked_store(const char* path) {
  const os::Text marked = marked_store(path);
  struct stat theirs {};
  if (marked.empty() || os::sys(SYS_stat, marked.c_str(), &theirs) != 0 ||
      theirs.st_uid != static_cast<uid_t>(os::sys(SYS_geteuid)) ||
      Inode::at(settings().store.c_str()) == Inode::of(theirs) ||
      (commit::has_store() && commit::is_open_store(marked.c_str())) || !may_hold_files(marked.c_str()))
    return;
  os::File socket;
  claim(marked.c_str(), socket, os::kForever);
  auto* store = std::construct_at(static_cast<store::Store*>(os::map_private(sizeof(store::Store))));
  Recovery recovery;
  recovery.wait = settings().wait;
  store::Error error;
  const bool is_recovered = store->open(marked.c_str(), {store::Access::kUpdate, 0ns}, error) &&
                            write_files_back(*store, recovery, error);
  std::destroy_at(store);
  os::unmap_private(store, sizeof *store);
  if (!is_recovered && error.code != EBUSY) os::fatal(error.message);
}

// What is refused now is reported when the file is opened.
bool prepare_store() {
  const char* path = settings().store.c_str();
  store::Error error;
  if (store::Directory directory;
      !directory.open(path, store::Access::kRead, {}, nullptr, error) || directory.has_writer())
    return settings().fresh && error.code == ENOENT && settings().replica.empty();
  if (!settings().fresh) {
    recover(path, error);
    return false;
  }
  return commit::visit_store(
      path, [](store::Store& store, store::Error& why) { return store.discard(why); }, error);
}

void clear_up() {
  if (store::Error error; !commit::start_segments(error)) os::fatal(error.message);
  heap::for_each_named(heap::Names::kOrdinary, [](std::string_view name, const heap::Named& named) {
    if (!is_file_object(name, named.version)) return;
    // Another program has used the store, and crashed, since recover() looked.
    if (const Record record = record_of(named); record.has_claim())
      os::fatal("the store ", commit::store_path(), " still holds ", record.path.view(),
                ": run nvthreads recover");
    heap::free_named(named.object);
  });
  commit::destroy_undefined_segments(kFirstFileSegment, store::kSegmentLimit);
}

// Other threads wrote to their mappings until they were stopped, so only the store knows what has committed.
void write_back_at_exit() {
  if (!commit::has_store() || (program_uses_api() && !holds_any())) return;
  // A daemon takes over only a store that has stayed as it was.
  if (are_files_set_down()) return;
  // The files may have taken every descriptor, and opening the store takes a dozen.
  for (ManagedFile& file : managed_files()) file.place.close();
  if (store::Error error; !recover_in_turn(real_store_path().c_str(), error)) os::fatal(error.message);
  if (holds_any() && commit::has_lost_last_writes())
    os::fatal("the mapped files lack what the program wrote after its last commit (NVTHREADS_FILES)");
  hand_files_over();
}

}  // namespace nv::files
