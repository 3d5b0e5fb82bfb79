#include "store/simulated_medium.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "os/state.h"
#include "store/checksum.h"

namespace nv::store {
namespace {

NV_SHARED_STATE(SimulatedMedium*, pmem_owner, /*fork=*/os::kKept, /*resume=*/os::kKept);

uint8_t file_named(long name) {
  const auto* found = std::find(kFileNames, kFileNames + kFileCount, std::string_view(at<const char>(name)));
  return static_cast<uint8_t>(found - kFileNames);
}

bool is_sync(long number) { return number == SYS_fsync || number == SYS_fdatasync; }

bool may_need_space(const os::Tap::Call& call) {
  return call[0] == SYS_pwrite64 || call[0] == SYS_fallocate || call[0] == SYS_renameat || is_sync(call[0]) ||
         (call[0] == SYS_openat && (call[3] & O_CREAT) != 0);
}

bool reaches_medium(const os::Tap::Call& call) {
  return may_need_space(call) || call[0] == SYS_pread64 || call[0] == SYS_ftruncate ||
         call[0] == SYS_unlinkat || call[0] == SYS_openat;
}

}  // namespace

bool SimulatedMedium::open(const char* directory, Duration sync_time, Error& error) {
  sync_time_ = sync_time;
  const os::Text path = os::Text::of(directory, "/", kTraceFile);
  long result = trace_.open(path.c_str(), O_RDWR | O_APPEND);
  if (result == -ENOENT) return true;
  if (result == 0) result = trace_.read_padded(&faults_, sizeof faults_, 0);
  output_.open(os::Text::of(directory, "/", kOutputFile).c_str(), O_RDONLY);
  return result == 0 || error.set(result, "cannot open ", path, ": ", os::Errno{result});
}

// One append is atomic, so the trace needs no lock that a killed thread could leave held.
void SimulatedMedium::record(EventKind kind, uint8_t tag, ByteRange range, const void* bytes) const {
  if (!trace_.is_open()) return;
  Event event{Event::kMark,
              kind,
              static_cast<FileId>(tag & ~kReplicaBit),
              static_cast<uint8_t>(tag / kReplicaBit),
              range.begin,
              range.size(),
              static_cast<uint64_t>(std::max(output_.size(), 0L))};
  uint64_t padding = 0;
  const size_t size = event.has_bytes() ? range.size() : 0;
  const iovec parts[] = {
      {&event, sizeof event}, {const_cast<void*>(bytes), size}, {&padding, align_up(size, 8) - size}};
  const long result = trace_.call(SYS_writev, &parts[0], std::size(parts));
  if (result != static_cast<long>(event.size_in_trace()))
    os::fatal("cannot write the simulation's trace: ", os::Errno{os::failed(result) ? result : ENOSPC});
}

void SimulatedMedium::stored(uint8_t tag, std::span<const std::byte> bytes, size_t offset) {
  record(EventKind::kWrite, tag, ByteRange::sized(offset, bytes.size()), bytes.data());
}

Pmem SimulatedMedium::pmem_at(ByteRange mapping, bool has_replica) {
  constexpr auto kLog = static_cast<uint8_t>(FileId::kLog);
  mapping_ = ByteRange::sized(mapping.begin, mapping.size() / (has_replica ? 2 : 1));
  has_replica_ = has_replica;
  pmem_owner = this;
  // From its first flush on, a file tears by lines. The power may fail before the first store has had one.
  record(EventKind::kFlush, kLog);
  if (has_replica) record(EventKind::kFlush, kLog | kReplicaBit);
  const auto copy_and_flush = [](void* to, const void* from, size_t size, unsigned /*flags*/) {
    const ByteRange first = pmem_owner->mapping_;
    const uint8_t tag = first.contains(address_of(to)) ? kLog : kLog | kReplicaBit;
    const ByteRange range = ByteRange::sized((address_of(to) - first.begin) % first.size(), size);
    pmem_owner->record(EventKind::kWrite, tag, range, from);
    pmem_owner->record(EventKind::kFlush, tag, range);
    return std::memcpy(to, from, size);
  };
  const auto fence = [] {
    pmem_owner->record(EventKind::kFence, kLog);
    if (pmem_owner->has_replica_) pmem_owner->record(EventKind::kFence, kLog | kReplicaBit);
  };
  const auto read_clock = [](clockid_t clock, timespec* time) {
    return static_cast<int>(os::sys(SYS_clock_gettime, clock, time));
  };
  return {copy_and_flush, fence, read_clock};
}

// Returns an error, or else 0 and perhaps a shorter call.
long SimulatedMedium::inject_fault(uint8_t tag, Call& call) {
  if (!reaches_medium(call)) return 0;
  const uint64_t number = ++calls_;
  if (faults_.first_failure != 0 && number >= faults_.first_failure &&
      number - faults_.first_failure < faults_.failures && (faults_.spared >> (tag / kReplicaBit) & 1) == 0 &&
      (faults_.error != ENOSPC || may_need_space(call))) {
    return -faults_.error;
  }
  const uint64_t dice = checksum(std::as_bytes(std::span(&number, 1)), faults_.seed);
  if (faults_.hiccup_odds == 0 || dice % faults_.hiccup_odds != 0) return 0;
  if ((call[0] != SYS_pwrite64 && call[0] != SYS_pread64) || call[3] < 2 || dice >> 63 != 0) return -EINTR;
  call[3] = 1 + static_cast<long>(dice >> 32) % (call[3] - 1);
  return 0;
}

long SimulatedMedium::call(uint8_t tag, Call call) {
  const long fault = inject_fault(tag, call);
  if (!is_sync(call[0]) || fault == -EINTR) return fault != 0 ? fault : perform(tag, call);
  record(fault == 0 ? EventKind::kSync : EventKind::kFailedSync, tag);
  // What other threads write meanwhile is not covered.
  if (sync_time_ > 0ns) os::sleep_for(sync_time_);
  return fault;
}

void SimulatedMedium::record_rename(uint8_t mirror, long from, long to) const {
  constexpr auto kNew = static_cast<uint8_t>(FileId::kNewSnapshot);
  const bool publishes = file_named(from) == kNew;
  if (!publishes && file_named(to) != kNew) return record(EventKind::kRename, mirror | file_named(to));
  const std::string_view name = at<const char>(publishes ? to : from);
  record(publishes ? EventKind::kPublish : EventKind::kWithdraw, mirror | kNew, {0, name.size()},
         name.data());
}

long SimulatedMedium::perform(uint8_t tag, const Call& call) {
  const uint8_t mirror = tag & kReplicaBit;
  const auto [number, descriptor, a, b, c, d, e] = call;
  const bool creates =
      number == SYS_openat && (b & O_CREAT) != 0 && os::sys(SYS_faccessat, descriptor, a, F_OK) != 0;
  const long result = os::sys(number, descriptor, a, b, c, d, e);
  if (os::failed(result)) return result;
  if (creates) record(EventKind::kCreate, mirror | file_named(a));
  if (number == SYS_unlinkat) {
    // A snapshot's file has no id, so it goes by way of the name that has one.
    const bool is_snapshot = file_named(a) == kFileCount;
    const long name = is_snapshot ? os::to_word(name_of(FileId::kNewSnapshot)) : a;
    if (is_snapshot) record_rename(mirror, a, name);
    record(EventKind::kRemove, mirror | file_named(name));
  }
  if (number == SYS_renameat) record_rename(mirror, a, c);
  if (number == SYS_pwrite64) record(EventKind::kWrite, tag, ByteRange::sized(c, result), at(a));
  if (number == SYS_ftruncate) record(EventKind::kResize, tag, ByteRange::sized(0, a));
  if (number == SYS_fallocate && a == 0) record(EventKind::kGrow, tag, ByteRange::sized(0, b + c));
  if (number == SYS_fallocate && (a & FALLOC_FL_PUNCH_HOLE) != 0)
    record(EventKind::kZero, tag, ByteRange::sized(b, c));
  return result;
}

}  // namespace nv::store
