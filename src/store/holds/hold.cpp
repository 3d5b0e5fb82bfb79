#include "store/holds/hold.h"

#include <fcntl.h>

#include "store/checksum.h"

namespace nv::store {

// Both copies can be caught while they are being written, one after the other.
bool Hold::read_newest(Error& error) {
  constexpr int kAttempts = 5;
  for (int attempt = 1; !directory_.read_superblock(error); ++attempt) {
    if (error.code == ENOENT)
      return error.set(EINVAL, directory_.path(), " is not a store: it has no superblock");
    if (error.code != EIO || attempt == kAttempts) return false;
  }
  return true;
}

bool Hold::open(const char* path, const HoldOptions& options, Error& error) {
  holder_ = {0, options.pid != 0 ? options.pid : static_cast<pid_t>(os::sys(SYS_getpid)),
             options.becomes_snapshot};
  if (!directory_.open(path, Access::kRead, {}, nullptr, error) || !read_newest(error) ||
      !directory_.check_whole(error) || !files_.open(directory_, O_RDONLY, error))
    return false;
  // A writer that has lost the name of its index would not look at a new one. Earlier releases have none.
  if (files_.index().is_open() || (newest().keeping.epoch != 0 && directory_.has_writer())) return true;
  return files_.open(directory_, O_RDONLY | O_CREAT, error) || files_.open(directory_, O_RDONLY, error);
}

bool Hold::lock(Epoch epoch, Error& error) {
  if (is_locked_) files_.lock(holder_.lock_byte(), F_UNLCK);
  known_until_ = holder_.epoch = epoch_ = epoch;
  origin_ = origin_of(newest());
  const long result = files_.lock(holder_.lock_byte(), F_RDLCK);
  is_locked_ = result == 0;
  return !holder_.is_durable || directory_.check(result, "lock", FileId::kKeptIndex, error);
}

bool Hold::take_newest(Error& error) {
  do {
    if (!lock(newest().keeping.epoch, error)) return false;
    directory_.has_lost_superblock();
    if (!read_newest(error)) return false;
  } while (newest().keeping.epoch != epoch_ || origin_of(newest()) != origin_);
  return true;
}

// The lock comes first, so that a removal either keeps the file from being opened, or sees the lock.
bool Hold::take_named(const char* name, os::File& file, Error& error) {
  if (!find_snapshot(directory_, name, snapshot_, error) || !lock(snapshot_.epoch, error)) return false;
  const long result = directory_.open_named(snapshot_.file_name().c_str(), file);
  return result == 0 || error.set(result, "cannot open the snapshot ", name, " of ", directory_.path(), ": ",
                                  os::Errno{result});
}

bool Hold::check(Error& error) {
  const auto lost = [&](const char* why) {
    return error.set(ESTALE, "the state of ", directory_.path(), " that was being read is gone: ", why);
  };
  const Keeping before = newest().keeping;
  if (directory_.has_lost_superblock()) return lost("the store has been removed or replaced");
  if (!read_newest(error)) return false;
  const Keeping& keeping = newest().keeping;
  if (newest().lineage.standing == Standing::kPartial)
    return lost("it is being copied anew from its replica");
  if (origin_of(newest()) != origin_)
    return lost(epoch_ == 0 ? "a release that knows nothing of readers has changed the store"
                            : "the store has been replaced");
  if (keeping.epoch <= epoch_) return true;
  if (is_locked_ && keeping != before) is_locked_ = directory_.still_has(FileId::kKeptIndex, files_.index());
  if (is_locked_ && keeping.oldest_reader <= epoch_) return true;
  if (snapshot_.name[0] != '\0' && directory_.has_named(snapshot_.file_name().c_str())) return true;
  return lost(is_locked_ ? "the writer could not keep its pages, for want of disk space or after a failure"
                         : "the store has changed, and kept.index could not be locked to prevent that");
}

bool Hold::read_index(Error& error) {
  const Superblock before = newest();
  std::optional<SlotIndex> unsound;
  bool is_lost = false;
  const auto visit = [&](SlotIndex slot, const KeptEntry& entry) {
    if (!is_sound(entry, slot)) {
      unsound = slot;
    } else if (entry.covers(epoch_) && entry.page == KeptEntry::kLost) {
      is_lost = true;
    } else if (entry.covers(epoch_) && entry.last < before.keeping.kept_until) {
      kept_[entry.page] = {slot, entry.last, entry.sum};
      if (entry.sum != 0) kept_groups_.add(entry.page, 1);
    }
  };
  if (!files_.index().is_open() && !files_.open(directory_, O_RDONLY, error)) return false;
  revalidate(files_.index());
  revalidate(files_.pages());
  if (!files_.for_each_entry(before.keeping.slots, error, visit) || !check(error)) return false;
  const bool may_be_torn = before.keeping.is_under_way() || newest().keeping != before.keeping;
  if (unsound && !may_be_torn)
    return directory_.damaged(FileId::kKeptIndex, error, "entry ", *unsound, " does not match its checksum");
  if (is_lost) return directory_.damaged(FileId::kKeptIndex, error, "it has lost an entry");
  known_until_ = before.keeping.kept_until;
  return true;
}

bool Hold::look(Error& error) {
  return check(error) && (newest().keeping.kept_until <= known_until_ || read_index(error));
}

bool Hold::put_back(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums, Error& error) const {
  for (size_t i = 0; i < pages.size(); ++i) {
    const Kept* kept = kept_.find(first + i);
    if (kept == nullptr) continue;
    sums[i] = kept->sum;
    if (kept->sum == 0) pages[i].fill(0);
    if (kept->sum != 0 && !files_.read_page(kept->slot, pages[i], error)) return false;
  }
  return true;
}

void Hold::put_back_sums(PageIndex first, std::span<uint64_t> sums) const {
  for (size_t i = 0; i < sums.size(); ++i) {
    if (const Kept* kept = kept_.find(first + i)) sums[i] = kept->sum;
  }
}

void Hold::add_changed(Epoch later, PageRuns& pages) const {
  os::ScopedArray<uint64_t> kept;
  kept_.sorted_keys(kept);
  for (const uint64_t page : kept) {
    if (kept_.find(page)->last < later) pages.add(page, 1);
  }
}

bool Hold::report_damage(PageIndex page, Error& error) const {
  directory_.damaged(FileId::kKept, error, "the page that was at ", os::Hex{address_of_page(page)},
                     " does not match its checksum in ", name_of(FileId::kKeptIndex));
  error.page = address_of_page(page);
  return false;
}

bool Hold::verify(Error& error) const {
  os::ScopedArray<uint64_t> kept;
  kept_.sorted_keys(kept);
  return std::ranges::all_of(kept, [&](uint64_t index) {
    Page page;
    uint64_t sum = 0;
    return put_back(index, {&page, 1}, {&sum, 1}, error) &&
           (page_checksum(page) == sum || report_damage(index, error));
  });
}

}  // namespace nv::store
