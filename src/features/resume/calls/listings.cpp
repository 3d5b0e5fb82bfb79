#include "features/resume/calls/calls.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "features/resume/calls/file_ids.h"
#include "features/resume/image/manifest.h"
#include "features/resume/paths.h"
#include "features/resume/undo/stash.h"
#include "os/files/directory_entry.h"
#include "os/files/status.h"
#include "process/long_lock.h"
#include "process/memory/change.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

constexpr size_t kBatchSize = 32 * kKiB;

// Its entries lie in the memfd, as the kernel gave them.
struct Listing {
  bool is_taken;
  bool is_read;
  ByteRange offsets;
  size_t position;
  ino_t inode;
  Duration changed;
};

struct Listings {
  os::Lock lock;
  std::array<Listing, UINT16_MAX> table;
  size_t used;
};
NV_SHARED_STATE(Listings, listings, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::span<Listing> used_listings() { return {listings.table.data(), listings.used}; }

// Null for what the kernel makes up, which the next run does not have.
Listing* listing_for(int descriptor) {
  Mark& mark = mark_of(descriptor);
  if (mark.listing != 0) return &listings.table[mark.listing - 1];
  if (std::cmp_greater_equal(descriptor, used_marks().size()) || mark.given != 0 ||
      !S_ISDIR(os::status_of(descriptor).st_mode) || is_synthetic(os::path_of(descriptor).add("/").view()) ||
      os::sys(SYS_lseek, descriptor, 0, SEEK_CUR) != 0)
    return nullptr;
  Listing* free = std::ranges::find(listings.table, false, &Listing::is_taken);
  if (free == listings.table.end()) return nullptr;
  mark.listing = static_cast<uint16_t>(free - listings.table.begin() + 1);
  listings.used = std::max<size_t>(listings.used, mark.listing);
  free->is_taken = true;
  return free;
}

void forget_entries(Listing& listing) {
  if (!listing.offsets.empty()) process::memfd->zero(listing.offsets.whole_pages());
  listing = {listing.is_taken, false, {}, 0, 0, {}};
}

long read_entries(int descriptor, Listing& listing) {
  const struct stat status = os::status_of(descriptor);
  size_t begin = kListingOffsets.begin;
  for (const Listing& each : used_listings()) begin = std::max(begin, align_up(each.offsets.end, kPageSize));
  listing = {true, true, {begin, begin}, listing.position, status.st_ino, os::to_duration(status.st_ctim)};
  for (char batch[kBatchSize];;) {
    const long size = os::sys_retrying(SYS_getdents64, descriptor, &batch[0], sizeof batch);
    if (size == 0) return 0;
    long result = listing.offsets.end + kBatchSize > kListingOffsets.end ? -ENOMEM : size;
    if (!os::failed(result)) result = process::memfd->write_at(&batch[0], size, listing.offsets.end);
    if (os::failed(result)) {
      forget_entries(listing);
      os::sys(SYS_lseek, descriptor, 0, SEEK_SET);
      return result;
    }
    listing.offsets.end += size;
  }
}

// Whether the entry is still there. It may have another inode by now.
bool refresh_entry(int descriptor, dirent64& entry) {
  struct stat status {};
  const long result = os::sys(SYS_newfstatat, descriptor, &entry.d_name[0], &status, AT_SYMLINK_NOFOLLOW);
  if (result == 0) entry.d_ino = status.st_ino;
  return result != -ENOENT;
}

// Returns how many bytes of entries it has put into the batch, which may be none although more follow.
long take_entries(const FileOperation& operation, Listing& listing, char* batch) {
  const int descriptor = operation.file.descriptor;
  const struct stat status = os::status_of(descriptor);
  const bool has_changed =
      status.st_ino != listing.inode || os::to_duration(status.st_ctim) != listing.changed;
  const size_t size = std::min(
      {kBatchSize, size_t{static_cast<unsigned>(operation.size)}, listing.offsets.size() - listing.position});
  process::memfd->read_padded(batch, size, listing.offsets.begin + listing.position);
  size_t taken = 0;
  size_t kept = 0;
  off_t cookie = 0;
  while (taken + offsetof(dirent64, d_name) < size) {
    auto& entry = *reinterpret_cast<dirent64*>(batch + taken);
    const size_t length = entry.d_reclen;
    if (length <= offsetof(dirent64, d_name) || taken + length > size) break;
    taken += length;
    cookie = std::exchange(entry.d_off, listing.position + taken);
    if (std::string_view(&entry.d_name[0]).starts_with(kHiddenPrefix) ||
        (has_changed && !refresh_entry(descriptor, entry)))
      continue;
    entry.d_ino = shown_id({status.st_dev, entry.d_ino}).number;
    if (operation.call.number == SYS_getdents) os::convert_for_getdents(entry);
    std::memmove(batch + kept, &entry, length);
    kept += length;
  }
  if (taken == 0) return -EINVAL;
  if (!process::nv_copy(at(operation.buffer), batch, kept)) return -EFAULT;
  listing.position += taken;
  // A child that goes on reading asks the kernel.
  os::sys(SYS_lseek, descriptor, cookie, SEEK_SET);
  return static_cast<long>(kept);
}

long read_listing(const FileOperation& operation, Listing& listing) {
  long result = listing.is_read ? 0 : read_entries(operation.file.descriptor, listing);
  alignas(dirent64) char batch[kBatchSize];
  while (result == 0 && listing.position < listing.offsets.size())
    result = take_entries(operation, listing, batch);
  return result;
}

long on_list(FileOperation& operation) {
  {
    const process::LongLocked locked(listings.lock);
    if (Listing* listing = listing_for(operation.file.descriptor)) return read_listing(operation, *listing);
  }
  return operation.proceed();
}

// Going back to the start shows the directory as it is by then.
long on_seek(FileOperation& operation) {
  const uint16_t number = mark_of(operation.file.descriptor).listing;
  if (number == 0) return operation.proceed();
  const process::LongLocked locked(listings.lock);
  Listing& listing = listings.table[number - 1];
  const int whence = operation.flags;
  const long position = *operation.offset + (whence == SEEK_CUR ? static_cast<long>(listing.position) : 0);
  if (position < 0 || (whence != SEEK_SET && whence != SEEK_CUR)) return -EINVAL;
  if (position == 0) {
    forget_entries(listing);
    os::sys(SYS_lseek, operation.file.descriptor, 0, SEEK_SET);
  }
  listing.position = position;
  return position;
}

}  // namespace

void share_listing(int descriptor) {
  if (classified(descriptor).use != Mark::kHarmless) return;
  const process::LongLocked locked(listings.lock);
  listing_for(descriptor);
}

void release_listing(const Mark& mark) {
  const process::LongLocked locked(listings.lock);
  if (mark.is_duplicate && std::ranges::count(used_marks(), mark.listing, &Mark::listing) != 0) return;
  Listing& listing = listings.table[mark.listing - 1];
  forget_entries(listing);
  listing.is_taken = false;
}

void watch_listing_calls() {
  handle_file_operations({FileOperation::kList}, on_list);
  handle_file_operations({FileOperation::kSeek}, on_seek);
}

}  // namespace nv::resume
