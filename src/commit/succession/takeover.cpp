#include "commit/succession/takeover.h"

#include <unistd.h>

#include "commit/disk_space.h"
#include "commit/flusher.h"
#include "commit/key_protection.h"
#include "commit/segments/restrictions.h"
#include "commit/source.h"
#include "commit/succession/inherited_memory.h"
#include "commit/working_copy.h"
#include "store/checksum.h"
#include "store/log/change.h"
#include "store/log/log_reader.h"

namespace nv::commit {
namespace {

NV_SHARED_STATE(std::atomic<uint32_t>, logs_replaced, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(uint32_t, replacements_seen, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The store's object stays in its place, where every thread finds it.
bool open_anew(const char* path, const store::OpenOptions& wanted, store::Error& error) {
  std::construct_at(&*the_store);
  return the_store->open(path, wanted, error);
}

void check_stand_in(bool is_done, const store::Error& error) {
  if (!is_done) os::fatal("a forked child cannot keep its copy of persistent memory: ", error.message);
}

void open_stand_in() {
  store::Error error;
  check_stand_in(open_anew("memory", {store::Access::kInMemory}, error), error);
}

bool start_real_store(const StoreAddress& real, store::Error& error) {
  store::OpenOptions wanted{store::Access::kCreate, {}, false, real.user};
  if (!options.settings->replica.empty()) wanted.replica = options.settings->replica.c_str();
  if (os::sys(SYS_access, real.path.c_str(), F_OK) == -ENOENT) return error.set(ENOENT, "the store is gone");
  if (!open_anew(real.path.c_str(), wanted, error)) return false;
  if (check_store_against_fork(error) && the_store->start(log_mapping(), false, error)) return true;
  the_store->close();
  return false;
}

void append_all(const store::Records& records) {
  for (const store::Record* record : records) {
    store::for_each_change(record->changes(), [](const store::Change& change) {
      change.kind == store::ChangeKind::kWrite ? reserve_image(change.page)
                                               : unreserve_image(change.page, change.lines);
    });
    const os::Locked locked(redo_log());
    redo_log().append(record->kind, record->regions(),
                      {record->changes(), store::checksum(record->changes()), store::Reach::kDescriptor});
  }
}

}  // namespace

StoreAddress address_of_open_store() {
  StoreAddress real{store_directory().real_path(), the_store->user()};
  if (real.path.empty()) real.path = store_path();
  real.user.goes_on = true;
  return real;
}

Holder find_holder(const StoreAddress& real) {
  store::Directory directory;
  store::Error error;
  if (!directory.open(real.path.c_str(), store::Access::kRead, {}, nullptr, error) || !directory.has_writer())
    return Holder::kNone;
  if (!directory.read_superblock(error)) return Holder::kRunning;
  const store::Superblock& superblock = directory.superblock();
  const bool is_closing = superblock.phase == store::Phase::kFinishing || superblock.log_size == 0;
  return is_closing ? Holder::kClosing : Holder::kRunning;
}

void attach_stand_in() {
  options.temporary = true;
  open_stand_in();
  store::Error error;
  check_stand_in(attach_memory(true, error), error);
}

bool has_stand_in_commits() { return redo_log().has_commits(); }

void let_stand_in_forget() { log_limit = 16 * kMiB; }

bool take_over(const StoreAddress& real, store::Error& error) {
  const os::Locked locked(maintenance_lock());
  store::LogReader reader(the_store->directory());
  store::Records records;
  if (!reader.open(the_store->mirrors().lead().log, true, error) || !reader.read_all(records, error))
    return false;
  the_store->close();
  const bool is_taken = start_real_store(real, error);
  if (is_taken) {
    options.temporary = false;
    working_copy.stored_extents_size = stored_sizes()[store::kExtentArea];
    log_limit = choose_log_limit();
    forget_reservations();
    forget_inherited_memory();
  } else {
    open_stand_in();
    store::Error failure;
    check_stand_in(the_store->start(log_mapping(), false, failure), failure);
  }
  append_all(records);
  // A failure is now the store's, and the flusher reports it.
  redo_log().sync();
  ++logs_replaced;
  return is_taken;
}

void follow_takeover() {
  const uint32_t count = logs_replaced;
  if (std::exchange(replacements_seen, count) == count || !has_shared_parts) return;
  if (const long result = redo_log().map(); result != 0)
    os::fatal("cannot map the log (see ulimit -v): ", os::Errno{result});
  key_protect_log(log_mapping());
  if (has_secrets()) hide_restricted();
}

}  // namespace nv::commit
