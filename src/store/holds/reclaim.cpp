// Giving disk space back without the writer.
#include <fcntl.h>

#include "os/boxed.h"
#include "store/holds/holders.h"
#include "store/holds/snapshots.h"

namespace nv::store {
namespace {

// A hold on either mirror counts for both.
class Reclaimer {
 public:
  bool open(const Place& place) {
    count_ = place.replica != nullptr ? 2 : 1;
    if (Pairing pairing; !look_at_pair(place, directories_, pairing, error_)) return false;
    for (size_t mirror = 0; mirror < count_; ++mirror) {
      if (directories_[mirror].is_open() && !files_[mirror].open(directories_[mirror], O_RDWR, error_))
        return false;
    }
    return count_ == 2 || directories_[0].superblock().lineage.standing != Standing::kPaired;
  }

  // Where there can be no holes, the file is shortened. That would race with a writer that adds to it.
  void reclaim(size_t mirror) {
    Directory& directory = directories_[mirror];
    Directory locked;
    if (!punch(mirror) || directory.has_writer() ||
        !locked.open(directory.path().c_str(), Access::kUpdate, {}, nullptr, error_))
      return;
    if (const auto wanted = punch(mirror)) files_[mirror].cut_pages(*wanted);
  }

 private:
  // Returns how many slots are wanted, if the file system cannot make holes and the file is longer.
  std::optional<SlotIndex> punch(size_t mirror) {
    const KeptFiles& own = files_[mirror];
    KeptLock lock(LockByte::kSlots, false);
    if (own.pages().size() <= 0 || lock.add(own) != 0 || !directories_[mirror].read_superblock(error_))
      return std::nullopt;
    Holders holders;
    for (size_t each = 0; each < count_; ++each) {
      if (directories_[each].is_open() && !holders.add(files_[each], error_)) return std::nullopt;
    }
    const Keeping& keeping = directories_[mirror].superblock().keeping;
    holders.keep_only(keeping.oldest_reader, keeping.epoch);
    const std::optional<SlotIndex> wanted = punch_unheld(own, keeping, holders);
    return wanted && *wanted * kPageSize < static_cast<size_t>(own.pages().size()) ? wanted : std::nullopt;
  }

  std::array<Directory, 2> directories_;
  std::array<KeptFiles, 2> files_;
  size_t count_ = 0;
  Error error_;
};

}  // namespace

void reclaim_space(const Place& place) {
  const os::Boxed<Reclaimer> reclaimer;
  if (!reclaimer->open(place)) return;
  reclaimer->reclaim(0);
  reclaimer->reclaim(1);
}

}  // namespace nv::store
