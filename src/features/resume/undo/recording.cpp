#include "features/resume/undo/recording.h"

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/syncing.h"
#include "os/files/line_reader.h"
#include "os/futex.h"
#include "os/time_budget.h"

namespace nv::resume {
namespace {

constexpr Duration kLeaseLength = 2s;
// Optional syncs take no more than this at once.
constexpr Duration kSyncReserve = 20ms;

// A name that may not be durable yet. Two that meet in one place stand for all that belong there.
struct Unsettled {
  uint64_t sum;
  uint64_t epoch;
};
constexpr uint64_t kAnyName = 2;

struct Recorder {
  os::Lock lock;
  os::TimeBudget optional_syncs;
  // The lease's end on the monotonic clock, which every write reads anyway.
  Duration lease_due_at{};
  std::array<Unsettled, 16384> unsettled{};
};
NV_SHARED_STATE(Recorder, recorder, /*fork=*/os::kKept, /*resume=*/os::kKept);

Unsettled& place_of_name(uint64_t sum) { return recorder.unsettled[sum / 2 % recorder.unsettled.size()]; }

// A commit syncs all that the epochs before it have changed.
bool is_in_use(const Unsettled& place) { return place.sum != 0 && place.epoch >= job.durable_epoch; }

void settle(std::string_view portable_path) {
  for_itself_and_parents(portable_path, [](std::string_view name) {
    Unsettled& place = place_of_name(sum_of(name));
    if (!is_in_use(place) || (place.sum != sum_of(name) && place.sum != kAnyName)) return;
    if (place.sum != kAnyName) place = {};
    sync_now(parent_of(located(name).view()), SYS_fsync);
  });
}

UndoLog& present_log() { return UndoLog::of(job.epoch); }

Duration time_of_day() { return os::read_clock(CLOCK_REALTIME); }

}  // namespace

Recording::Recording() { recorder.lock.lock(); }

Recording::~Recording() {
  if (wants_sync_) {
    const Duration start = os::now();
    present_log().sync();
    if (is_optional_) recorder.optional_syncs.spend(start, os::now() - start);
  }
  recorder.lock.unlock();
}

size_t Recording::log(const UndoRecord& record) {
  want_sync();
  return note(record);
}

size_t Recording::note(const UndoRecord& record) const {
  settle(record.path);
  if (record.kind == Undo::kRenamed) settle(record.data);
  return present_log().append(record, job.epoch);
}

void Recording::unsettle(std::string_view portable_path) const {
  const uint64_t sum = sum_of(portable_path);
  Unsettled& place = place_of_name(sum);
  place = {is_in_use(place) && place.sum != sum ? kAnyName : sum, job.epoch};
}

size_t Recording::amend(size_t offset, const UndoRecord& record) const {
  return present_log().amend(offset, record, job.epoch);
}

size_t Recording::end() const { return present_log().size(); }

Duration Recording::now() {
  if (now_ == 0ns) now_ = os::now();
  return now_;
}

void Recording::renew_lease() {
  if (job.lease == os::kForever || (job.lease != 0ns && now() < recorder.lease_due_at)) return;
  set_lease(time_of_day() + kLeaseLength);
}

void Recording::set_lease(Duration until) {
  recorder.lease_due_at = now() + kLeaseLength;
  job.lease = until;
  log({Undo::kLease, {}, job.boot, {}, until});
}

void Recording::want_optional_sync() {
  is_optional_ |= !wants_sync_;
  wants_sync_ = true;
}

bool Recording::want_sync_if_affordable() {
  if (recorder.optional_syncs.allows(now(), kSyncReserve)) want_optional_sync();
  return wants_sync_;
}

void log_unseen(Recording& recording, const os::Text& path, const char* reason, long error) {
  const os::Text text = error != 0 ? os::Text::of(reason, " (", os::Errno{error}, ")") : os::Text::of(reason);
  recording.log({Undo::kUnseen, portable(path.view()).view(), 0, text.view()});
}

uint64_t boot_number() {
  os::LineReader reader("/proc/sys/kernel/random/boot_id");
  const std::optional<std::string_view> line = reader.next();
  return line ? sum_of(*line) : static_cast<uint64_t>(time_of_day().count());
}

void tend_lease() {
  if (job.maps_files) {
    Recording().renew_lease();
  } else if (job.lease != 0ns && !present_log().is_synced() && time_of_day() >= job.lease) {
    Recording().want_sync();
  }
}

OpenLease::OpenLease() {
  if (job.maps_files) Recording().set_lease(os::kForever);
}

OpenLease::~OpenLease() {
  if (job.lease == os::kForever) Recording().set_lease(time_of_day() + kLeaseLength);
}

}  // namespace nv::resume
