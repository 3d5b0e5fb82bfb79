#include "store/holds/kept_files.h"

#include <fcntl.h>

#include "store/checksum.h"

namespace nv::store {
namespace {

long read_if_open(const os::File& file, std::span<std::byte> bytes, size_t offset) {
  if (file.is_open()) return file.read_padded(bytes.data(), bytes.size(), offset);
  std::ranges::fill(bytes, std::byte{});
  return 0;
}

void cut_file(const os::File& file, size_t size) {
  if (file.size() > static_cast<long>(size)) file.resize(size);
}

}  // namespace

// Bit 0 keeps zeros from passing for an entry.
KeptEntry sealed(KeptEntry entry, SlotIndex slot) {
  entry.checksum = slot;
  entry.checksum = static_cast<uint32_t>(checksum(std::as_bytes(std::span(&entry, 1)))) | 1;
  return entry;
}

bool is_sound(const KeptEntry& entry, SlotIndex slot) {
  return entry.checksum == sealed(entry, slot).checksum &&
         (entry.page < kPageCount || entry.page >= KeptEntry::kLost);
}

bool KeptFiles::open(const Directory& directory, int flags, Error& error) {
  directory_ = &directory;
  const auto open_one = [&](FileId id, os::File& file) {
    const long result = directory.open_with(id, flags, file);
    return (result == -ENOENT && (flags & O_CREAT) == 0) || directory.check(result, "open", id, error);
  };
  // Whoever finds the index can count on the other.
  return (flags & O_CREAT) != 0 ? open_one(FileId::kKept, pages_) && open_one(FileId::kKeptIndex, index_)
                                : open_one(FileId::kKeptIndex, index_) && open_one(FileId::kKept, pages_);
}

void KeptFiles::close() {
  pages_.close();
  index_.close();
}

void KeptFiles::fix_descriptors() const {
  pages_.fix();
  index_.fix();
}

bool KeptFiles::read_entries(SlotIndex first, std::span<KeptEntry> entries, Error& error) const {
  return directory_->check(read_if_open(index_, std::as_writable_bytes(entries), first * sizeof(KeptEntry)),
                           "read", FileId::kKeptIndex, error);
}

bool KeptFiles::read_page(SlotIndex slot, Page& page, Error& error) const {
  return directory_->check(read_if_open(pages_, std::as_writable_bytes(std::span(page)), slot * kPageSize),
                           "read", FileId::kKept, error);
}

bool KeptFiles::write_entries(SlotIndex first, std::span<const KeptEntry> entries, Error& error) const {
  return directory_->check(index_.write_at(entries.data(), entries.size_bytes(), first * sizeof(KeptEntry)),
                           "write", FileId::kKeptIndex, error);
}

bool KeptFiles::write_pages(SlotIndex first, std::span<const Page> pages, Error& error) const {
  return directory_->check(pages_.write_at(pages.data(), pages.size_bytes(), first * kPageSize), "write",
                           FileId::kKept, error);
}

bool KeptFiles::sync_pages(Error& error) const {
  return directory_->check(pages_.sync(), "sync", FileId::kKept, error);
}

bool KeptFiles::sync_index(Error& error) const {
  return directory_->check(index_.sync(), "sync", FileId::kKeptIndex, error);
}

bool KeptFiles::punch(SlotIndex first, SlotIndex end) const {
  return first == end || pages_.call(SYS_fallocate, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                     first * kPageSize, (end - first) * kPageSize) != -EOPNOTSUPP;
}

void KeptFiles::cut_pages(SlotIndex slots) const { cut_file(pages_, slots * kPageSize); }

void KeptFiles::cut(SlotIndex slots) const {
  cut_pages(slots);
  cut_file(index_, slots * sizeof(KeptEntry));
}

long KeptFiles::lock(uint64_t byte, short kind) const {
  const struct flock range { kind, SEEK_SET, static_cast<off_t>(byte), 1, 0 };
  const long result = index_.call(SYS_fcntl, F_OFD_SETLK, &range);
  return result == -EACCES ? -EAGAIN : result;
}

long KeptLock::add(const KeptFiles& files) {
  const long result = files.lock(static_cast<uint64_t>(byte_), is_exclusive_ ? F_WRLCK : F_RDLCK);
  if (result == 0) locked_[count_++] = &files;
  return result;
}

void KeptLock::release() {
  while (count_ != 0) locked_[--count_]->lock(static_cast<uint64_t>(byte_), F_UNLCK);
}

}  // namespace nv::store
