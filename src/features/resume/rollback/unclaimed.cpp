#include "features/resume/rollback/unclaimed.h"

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/file_bytes.h"
#include "features/resume/undo/undo_log.h"
#include "os/futex.h"
#include "os/hash_map.h"

namespace nv::resume {
namespace {

constexpr uint64_t kNoEpoch = 0;

// Records of one file that follow each other in the log. Those that find no room wait for the job's end.
struct Waiting {
  uint64_t path_sum;
  ByteRange offsets;
};

struct UnclaimedFiles {
  os::Lock lock;
  std::array<Waiting, 1024> files{};
  size_t count = 0;
};
NV_SHARED_STATE(UnclaimedFiles, unclaimed, /*fork=*/os::kKept, /*resume=*/os::kKept);

// Visits the records that no later one has cancelled, with their offsets. Returns the log's end.
template <class Visit>
size_t for_each_unclaimed(Visit visit) {
  const UndoLog& log = UndoLog::of_unclaimed();
  os::HashMap<bool> is_claimed;
  UndoLog::Cursor claims(log, kNoEpoch, true);
  while (const std::optional<UndoRecord> record = claims.next()) {
    if (record->kind == Undo::kCancelled) is_claimed[record->number] = true;
  }
  UndoLog::Cursor cursor(log, kNoEpoch, false);
  while (cursor.next_offset() < claims.next_offset()) {
    const std::optional<UndoRecord> record = cursor.next();
    if (record && record->kind == Undo::kUnclaimed && is_claimed.find(cursor.offset()) == nullptr)
      visit(*record, ByteRange{cursor.offset(), cursor.next_offset()});
  }
  return claims.next_offset();
}

// How many of the record's bytes the file has again.
size_t claimed_size(const UndoRecord& record) {
  const Opened file(open_own_file(located(record), O_RDONLY | O_NONBLOCK));
  const os::ScopedArray<char> bytes(record.data.size());
  const long count = file.call(SYS_pread64, bytes.begin(), bytes.size(), record.number);
  return torn_prefix(record.data, {bytes.begin(), static_cast<size_t>(std::max(count, 0L))});
}

void claim_from_start(Waiting& waiting) {
  UndoLog& log = UndoLog::of_unclaimed();
  UndoLog::Cursor cursor(log, kNoEpoch, false, waiting.offsets.begin);
  for (; !waiting.offsets.empty(); waiting.offsets.begin = cursor.next_offset()) {
    const std::optional<UndoRecord> record = cursor.next();
    if (!record || claimed_size(*record) != record->data.size()) return;
    log.append({Undo::kCancelled, {}, cursor.offset()}, kNoEpoch);
  }
}

long append_durably(const os::Text& path, std::string_view bytes) {
  const Opened file(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (!file.is_open()) return file.number();
  long result = write_whole(file.number(), bytes, size_of(file));
  if (result == 0) result = file.call(SYS_fsync);
  return result != 0 ? result : Opened(parent_of(path.view()), O_RDONLY).call(SYS_fsync);
}

// The file's directory may have gone. Returns 0 or an error.
long hand_out(const UndoRecord& record, std::string_view bytes, os::HashMap<bool>& is_told) {
  const os::Text origin = located(record);
  os::Text path = os::Text::of(origin, ".unclaimed");
  long result = os::is_within(origin.view(), settings->store.view()) ? -ENOENT : append_durably(path, bytes);
  if (result != 0) {
    path = os::Text::of(settings->store, ".unclaimed");
    result = append_durably(path, bytes);
  }
  if (result != 0) {
    os::warn("cannot write ", path, ": ", os::Errno{result});
  } else if (!std::exchange(is_told[sum_of(record.path)], true)) {
    os::warn("a resume took bytes out of ", origin, " that the job has not written again, and that may be ",
             "another program's; they are in ", path);
  }
  return result;
}

}  // namespace

void find_unclaimed() {
  unclaimed.count = 0;
  if (!has_unclaimed()) return;
  const size_t end = for_each_unclaimed([](const UndoRecord& record, ByteRange offsets) {
    Waiting* last = unclaimed.count != 0 ? &unclaimed.files[unclaimed.count - 1] : nullptr;
    if (last != nullptr && last->path_sum == sum_of(record.path) && last->offsets.end == offsets.begin) {
      last->offsets.end = offsets.end;
    } else if (unclaimed.count < unclaimed.files.size()) {
      unclaimed.files[unclaimed.count++] = {sum_of(record.path), offsets};
    }
  });
  UndoLog::of_unclaimed().cut(unclaimed.count != 0 ? end : 0);
}

void add_unclaimed(std::string_view path, size_t offset, std::string_view bytes) {
  UndoLog::of_unclaimed().append({Undo::kUnclaimed, path, offset, bytes}, kNoEpoch);
}

void sync_unclaimed() {
  if (!UndoLog::of_unclaimed().is_synced()) UndoLog::of_unclaimed().sync();
}

bool has_unclaimed() { return UndoLog::of_unclaimed().size() != 0; }

void claim_bytes_in(const os::Text& path) {
  if (!has_unclaimed()) return;
  const uint64_t sum = sum_of(portable(path.view()).view());
  const os::Locked locked(unclaimed.lock);
  for (Waiting& waiting : std::span(unclaimed.files).first(unclaimed.count)) {
    if (waiting.path_sum == sum && !waiting.offsets.empty())
      aside(Copies::kKept, [&] { claim_from_start(waiting); });
  }
}

bool hand_out_unclaimed() {
  if (!has_unclaimed()) return true;
  os::HashMap<bool> is_told;
  long result = 0;
  for_each_unclaimed([&](const UndoRecord& record, ByteRange /*offsets*/) {
    const size_t claimed = claimed_size(record);
    if (claimed == record.data.size() || result != 0) return;
    // Another's line may begin as the job's does.
    const size_t line = os::before(record.data, claimed).rfind('\n') + 1;
    result = hand_out(record, os::from(record.data, line), is_told);
  });
  if (result != 0) return false;
  unclaimed.count = 0;
  UndoLog::of_unclaimed().cut(0);
  UndoLog::of_unclaimed().sync();
  return true;
}

}  // namespace nv::resume
