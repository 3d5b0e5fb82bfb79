#include "features/resume/undo/undo_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "features/resume/job.h"
#include "features/resume/kept/kept_record.h"
#include "features/resume/paths.h"
#include "os/futex.h"
#include "os/immortal.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

// The path and the data follow it.
struct UndoHeader {
  uint64_t sum;
  uint64_t epoch;
  uint64_t number;
  uint64_t serial;
  Duration time;
  uint32_t data_size;
  uint16_t path_size;
  Undo kind;
  bool is_exclusive;

  static UndoHeader at(const char* bytes) {
    UndoHeader header{};
    std::memcpy(static_cast<void*>(&header), bytes, sizeof header);
    return header;
  }
  size_t size() const { return sizeof(UndoHeader) + path_size + data_size; }
  uint64_t sum_with(const UndoRecord& record) const {
    const uint64_t seed = store::checksum(std::as_bytes(std::span(record.data)), sum_of(record.path));
    return store::checksum(std::as_bytes(std::span(this, 1)).subspan(sizeof sum), seed);
  }
  UndoRecord record(const char* rest) const {
    return {kind, {rest, path_size}, number, {rest + path_size, data_size}, time, serial, is_exclusive};
  }
};

constexpr size_t kRollbackLog = 2;
constexpr size_t kUnclaimedLog = 3;
constexpr const char* kLogNames[] = {"0", "1", "2", "unclaimed"};
using UndoLogs = os::Immortal<std::array<UndoLog, std::size(kLogNames)>>;
NV_SHARED_STATE(UndoLogs, undo_logs, /*fork=*/os::kKept, /*resume=*/os::kReset);

struct OpenKeptLog {
  os::Immortal<UndoLog> log;
  uint64_t epoch = 0;
};
NV_SHARED_STATE(OpenKeptLog, open_kept_log, /*fork=*/os::kKept, /*resume=*/os::kReset);

void check_undo(long result) {
  if (os::failed(result) && job.is_over) os::sleep_for_ever();
  if (os::failed(result)) {
    os::fatal("cannot write to ", undo_directory(settings->store), ": ", os::Errno{result},
              "; the job stops, and can be resumed from its last commit");
  }
}

}  // namespace

UndoLog& UndoLog::of(uint64_t epoch) { return (*undo_logs)[epoch % 2]; }

os::Text UndoLog::path_of(uint64_t epoch) {
  return undo_directory(settings->store).add("/", kLogNames[epoch % 2]);
}

const UndoLog* UndoLog::of_kept(uint64_t epoch) {
  UndoLog& log = *open_kept_log.log;
  if (std::exchange(open_kept_log.epoch, epoch) != epoch) {
    log.file_.close();
    log.file_.open(kept_path(settings->store.view(), epoch, kLogEnding).c_str(), O_RDONLY);
    log.size_ = log.file_.size();
  }
  return log.file_.is_open() ? &log : nullptr;
}

UndoLog& UndoLog::of_rollback() { return (*undo_logs)[kRollbackLog]; }

UndoLog& UndoLog::of_unclaimed() { return (*undo_logs)[kUnclaimedLog]; }

void UndoLog::open_all(bool empties) {
  const os::Text path = undo_directory(settings->store);
  const long made = os::sys(SYS_mkdir, path.c_str(), 0700);
  os::File directory;
  check_undo(made != 0 && made != -EEXIST ? made : directory.open(path.c_str(), O_RDONLY | O_DIRECTORY));
  if (empties) {
    drop_mirror();
    discard_epochs({job.epoch, SIZE_MAX});
  }
  for (size_t number = 0; number < undo_logs->size(); ++number) {
    if (empties && number != kUnclaimedLog) directory.call(SYS_unlinkat, kLogNames[number], 0);
    UndoLog& log = *std::construct_at(&(*undo_logs)[number]);
    check_undo(log.file_.open_in(directory, kLogNames[number], O_RDWR | O_CREAT, 0600));
    log.size_ = log.file_.size();
  }
}

void UndoLog::close_all() {
  open_kept_log.log->file_.close();
  open_kept_log.epoch = 0;
  for (UndoLog& log : *undo_logs) {
    log.file_.close();
    log.mirror_.close();
  }
}

void UndoLog::mirror_all() {
  if (!start_mirror()) return;
  for (size_t number = 0; number < undo_logs->size(); ++number) {
    os::File& mirror = (*undo_logs)[number].mirror_;
    mirror.close();
    check_mirror(mirror.open(undo_directory(settings->replica).add("/", kLogNames[number]).c_str(), O_RDWR));
  }
}

bool UndoLog::is_mirrored() {
  return has_mirror() && std::ranges::all_of(*undo_logs, [](const UndoLog& log) {
           struct stat status {};
           return log.mirror_.call(SYS_fstat, &status) == 0 && status.st_nlink != 0;
         });
}

template <class Change>
void UndoLog::change_both(Change change) const {
  check_undo(change(file_));
  if (has_mirror() && mirror_.is_open()) check_mirror(change(mirror_));
}

// Returns its size. A small record takes one call.
size_t UndoLog::write(size_t offset, const UndoRecord& record, uint64_t epoch) const {
  UndoHeader header{0,
                    epoch,
                    record.number,
                    record.serial,
                    record.time,
                    static_cast<uint32_t>(record.data.size()),
                    static_cast<uint16_t>(record.path.size()),
                    record.kind,
                    record.is_exclusive};
  header.sum = header.sum_with(record);
  const std::string_view parts[] = {bytes_of(header), record.path, record.data};
  if (char whole[1024]; header.size() <= sizeof whole) {
    char* end = &whole[0];
    for (const std::string_view part : parts) end = std::ranges::copy(part, end).out;
    change_both([&](const os::File& file) { return file.write_at(&whole[0], header.size(), offset); });
    return header.size();
  }
  for (const std::string_view part : parts) {
    change_both([&](const os::File& file) { return file.write_at(part.data(), part.size(), offset); });
    offset += part.size();
  }
  return header.size();
}

size_t UndoLog::append(const UndoRecord& record, uint64_t epoch) {
  // A kill can cut a write short between two pages, and a run that was torn so would hide all later records.
  constexpr size_t kRunSize = sizeof(UndoHeader) + sizeof(Run);
  if (const size_t room = kPageSize - size_ % kPageSize; record.kind == Undo::kRun && room < kRunSize) {
    static constexpr char kZeros[kRunSize] = {};
    size_ += write(size_, {Undo::kFiller, {}, 0, {kZeros, room - std::min(room, sizeof(UndoHeader))}}, epoch);
  }
  const size_t offset = size_;
  size_ += write(offset, record, epoch);
  return offset;
}

size_t UndoLog::amend(size_t offset, const UndoRecord& record, uint64_t epoch) {
  if (offset < synced_ || offset >= size_) return append(record, epoch);
  write(offset, record, epoch);
  return offset;
}

void UndoLog::sync() {
  const size_t size = size_;
  change_both([](const os::File& file) { return file.sync(); });
  synced_ = size;
}

void UndoLog::cut(size_t offset) {
  if (offset != size_.exchange(offset))
    change_both([&](const os::File& file) { return file.resize(offset); });
  synced_ = std::min(synced_.load(), offset);
}

UndoRecord UndoLog::read(size_t offset, os::Array<char>& buffer) const {
  UndoHeader header{};
  check_undo(file_.read_padded(&header, sizeof header, offset));
  buffer.resize(header.size() - sizeof header);
  check_undo(file_.read_padded(buffer.begin(), buffer.size(), offset + sizeof header));
  return header.record(buffer.begin());
}

// Returns the bytes at `next_`, or null if the log does not have that many.
const char* UndoLog::Cursor::fetch(size_t size) {
  constexpr size_t kReadAhead = 256 * kKiB;
  if (size > end_ - next_) return nullptr;
  if (next_ + size > buffered_.end) {
    buffered_ = ByteRange::sized(next_, std::min(std::max(size, kReadAhead), end_ - next_));
    buffer_.resize(buffered_.size());
    check_undo(log_.file_.read_padded(buffer_.begin(), buffer_.size(), next_));
  }
  return &buffer_[next_ - buffered_.begin];
}

std::optional<UndoRecord> UndoLog::Cursor::next() {
  const char* bytes = fetch(sizeof(UndoHeader));
  if (bytes == nullptr) return std::nullopt;
  const UndoHeader header = UndoHeader::at(bytes);
  bytes = header.epoch == epoch_ ? fetch(header.size()) : nullptr;
  if (bytes == nullptr) return std::nullopt;
  const UndoRecord record = header.record(bytes + sizeof header);
  if (verifies_ && header.sum != header.sum_with(record)) return std::nullopt;
  offset_ = std::exchange(next_, next_ + header.size());
  return record;
}

os::Text located(const UndoRecord& record) {
  const bool is_stash = !record.path.starts_with('.') && !record.path.starts_with('/');
  return is_stash ? Stash::named(record.path).path() : located(record.path);
}

}  // namespace nv::resume
