#include "resume/undo_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "os/immortal.h"
#include "resume/aside.h"
#include "resume/job.h"
#include "resume/paths.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

// The path and the data follow it.
struct UndoHeader {
  uint64_t sum;
  uint64_t epoch;
  uint64_t number;
  Duration modified;
  uint32_t data_size;
  uint16_t path_size;
  uint16_t kind;

  size_t size() const { return sizeof(UndoHeader) + path_size + data_size; }
  uint64_t sum_with(std::string_view path, std::string_view data) const {
    const uint64_t seed = store::checksum(std::as_bytes(std::span(data)), sum_of(path));
    return store::checksum(std::as_bytes(std::span(this, 1)).subspan(sizeof sum), seed);
  }
};

constinit os::Immortal<std::array<UndoLog, 2>> undo_logs;

os::Text undo_directory() { return os::Text::of(settings->store, "/undo"); }

void check_undo(long result) {
  if (os::failed(result)) {
    os::fatal("cannot write to ", undo_directory(), ": ", os::Errno{result},
              "; the job stops, and can be resumed from its last commit");
  }
}

void remove_entries(const os::File& directory) {
  directory.for_each_entry([&](const char* name) {
    if (name[0] >= '0' && name[0] <= '9') directory.call(SYS_unlinkat, name, 0);
  });
}

}  // namespace

UndoLog& UndoLog::of(uint64_t epoch) { return (*undo_logs)[epoch % 2]; }

Stash Stash::find(const struct stat& status) {
  Stash found{};
  os::File directory;
  directory.open(undo_directory().c_str(), O_RDONLY | O_DIRECTORY);
  directory.for_each_entry([&](const char* entry) {
    struct stat each {};
    if (directory.call(SYS_newfstatat, entry, &each, 0) != 0 || each.st_ino != status.st_ino ||
        each.st_dev != status.st_dev)
      return;
    std::string_view name = entry;
    Stash stash{os::take_number(name), 0};
    os::take_until(name, '.');
    stash.number = os::take_number(name);
    if (stash.epoch >= found.epoch) found = stash;
  });
  return found;
}

os::Text Stash::path() const { return os::Text::of(undo_directory(), "/", name()); }

// The objects may be those of a process that is gone.
void UndoLog::open_all(bool empties) {
  const long made = os::sys(SYS_mkdir, undo_directory().c_str(), 0700);
  os::File directory;
  check_undo(made != 0 && made != -EEXIST ? made
                                          : directory.open(undo_directory().c_str(), O_RDONLY | O_DIRECTORY));
  if (empties) remove_entries(directory);
  for (uint64_t parity = 0; parity < 2; ++parity) {
    UndoLog& log = *std::construct_at(&of(parity));
    check_undo(log.file_.open_in(directory, os::Text::of(parity).c_str(), O_RDWR | O_CREAT, 0600));
    log.size_ = log.file_.size();
  }
}

bool UndoLog::has_directory() { return os::sys(SYS_access, undo_directory().c_str(), F_OK) == 0; }

void UndoLog::sync_directory() {
  aside(Copies::kDropped, [] {
    for (const os::Text& path : {undo_directory(), settings->store}) Opened(path, O_RDONLY).call(SYS_fsync);
  });
}

void UndoLog::close_all() {
  for (UndoLog& log : *undo_logs) log.file_.close();
}

void UndoLog::remove_directory() {
  if (os::File directory; directory.open(undo_directory().c_str(), O_RDONLY | O_DIRECTORY) == 0)
    remove_entries(directory);
  os::sys(SYS_rmdir, undo_directory().c_str());
}

void UndoLog::append(const UndoRecord& record, uint64_t epoch) {
  UndoHeader header{0,
                    epoch,
                    record.number,
                    record.modified,
                    static_cast<uint32_t>(record.data.size()),
                    static_cast<uint16_t>(record.path.size()),
                    static_cast<uint16_t>(record.kind)};
  header.sum = header.sum_with(record.path, record.data);
  check_undo(file_.write_at(&header, sizeof header, size_));
  check_undo(file_.write_at(record.path.data(), record.path.size(), size_ + sizeof header));
  check_undo(
      file_.write_at(record.data.data(), record.data.size(), size_ + sizeof header + record.path.size()));
  size_ += header.size();
}

void UndoLog::sync() const { check_undo(file_.sync()); }

// Nothing was done on the strength of a record that is torn.
void UndoLog::find_records(uint64_t epoch, os::Array<size_t>& offsets) const {
  os::ScopedArray<char> buffer;
  UndoHeader header{};
  for (size_t offset = 0, end = size_; offset < end; offset += header.size()) {
    if (file_.read_padded(&header, sizeof header, offset) != 0 || header.epoch != epoch ||
        header.size() > end - offset)
      return;
    const UndoRecord record = read(offset, buffer, true);
    if (header.sum != header.sum_with(record.path, record.data)) return;
    offsets.push_back(offset);
  }
}

UndoRecord UndoLog::read(size_t offset, os::Array<char>& buffer, bool with_data) const {
  UndoHeader header{};
  check_undo(file_.read_padded(&header, sizeof header, offset));
  buffer.resize(header.path_size + (with_data ? header.data_size : 0));
  check_undo(file_.read_padded(buffer.begin(), buffer.size(), offset + sizeof header));
  return {static_cast<Undo>(header.kind),
          {buffer.begin(), header.path_size},
          header.number,
          {buffer.begin() + header.path_size, buffer.end()},
          header.modified};
}

void UndoLog::cut(size_t offset) {
  if (offset != size_.exchange(offset)) check_undo(file_.resize(offset));
}

os::Text located(const UndoRecord& record) {
  const bool is_stash = !record.path.starts_with('.') && !record.path.starts_with('/');
  return is_stash ? os::Text::of(undo_directory(), "/", record.path) : located(record.path);
}

}  // namespace nv::resume
