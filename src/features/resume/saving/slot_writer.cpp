#include "features/resume/saving/slot_writer.h"

#include <fcntl.h>

namespace nv::resume {
namespace {

using store::Mirror;

// The disk writes so much while as much again is prepared. The page cache, which a memory limit counts, has
// no more than those two.
constexpr size_t kWrittenOutAtOnce = 4 * kMiB;

void drop_cache(const os::File& file) { file.call(SYS_fadvise64, 0, 0, POSIX_FADV_DONTNEED); }

}  // namespace

template <class Step>
void SlotWriter::on_each(const char* action, Step step) {
  if (has_failed()) return;
  store::Error error;
  const auto take_step = [&](const Mirror& mirror) {
    return mirror.directory.check(step(mirror.bulk), action, store::FileId::kBulk, error);
  };
  if (!mirrors_.each(store::Role::kInStep, error, take_step)) fail(error);
}

void SlotWriter::fail(const store::Error& error) {
  if (!has_failed()) error_ = error;
}

void SlotWriter::add(Slot slot, const store::Page& page) {
  const size_t offset = slot * kPageSize;
  if (offset != run_.end || part_count_ == parts_.size() || run_.size() == kWrittenOutAtOnce) {
    flush();
    run_ = {offset, offset};
  }
  run_.end += kPageSize;
  iovec* last = part_count_ != 0 ? &parts_[part_count_ - 1] : nullptr;
  if (last != nullptr && address_of(last->iov_base) + last->iov_len == address_of(&page)) {
    last->iov_len += kPageSize;
  } else {
    parts_[part_count_++] = {const_cast<store::Page*>(&page), kPageSize};
  }
}

void SlotWriter::flush() {
  if (part_count_ == 0) return;
  const std::span<const iovec> parts = std::span(parts_).first(std::exchange(part_count_, 0));
  on_each("write", [&](const os::File& file) { return file.write_at(parts, run_.begin); });
  written_ += run_.size();
  run_.begin = run_.end;
  if (written_ - written_out_ < kWrittenOutAtOnce) return;
  written_out_ = written_;
  on_each("write", [](const os::File& file) {
    const long result =
        file.call(SYS_sync_file_range, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    drop_cache(file);
    return result;
  });
}

bool SlotWriter::sync() {
  flush();
  on_each("sync", [](const os::File& file) { return file.sync(); });
  return !has_failed();
}

// The next commit may need as much again as the job has.
void SlotWriter::trim(const Slots& slots, size_t stored_pages) const {
  constexpr size_t kSlack = 4 * kMiB;
  const size_t needed = std::max(slots.taken(), 2 * stored_pages) * kPageSize;
  for (const Mirror& mirror : mirrors_.all()) {
    const os::File& file = mirror.bulk;
    if (!mirror.is_in_step() || file.disk_usage() <= needed + needed / 16 + kSlack) continue;
    file.resize(slots.end() * kPageSize);
    slots.for_each_free_run([&](size_t first, size_t count) {
      file.call(SYS_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, first * kPageSize,
                count * kPageSize);
    });
  }
}

}  // namespace nv::resume
