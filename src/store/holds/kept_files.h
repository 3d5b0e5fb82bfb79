// One mirror's files of kept pages: `kept`, with a page in each slot, and `kept.index`, which says whose.
#pragma once

#include "store/directory.h"
#include "store/holds/format.h"

namespace nv::store {

// What has been changed must be sealed before it is written.
KeptEntry sealed(KeptEntry entry, SlotIndex slot);
// Whether it was sealed for that slot, and makes sense.
bool is_sound(const KeptEntry& entry, SlotIndex slot);

constexpr KeptEntry kUnusedEntry{0, KeptEntry::kUnused, 1, 0, 0};

class KeptFiles {
 public:
  // The index is read this many entries at a time.
  static constexpr SlotIndex kEntriesAtOnce = 4096;

  // With the flags of open(2). Files that are missing stay closed, and read as zeros.
  bool open(const Directory& directory, int flags, Error& error);
  void close();
  void fix_descriptors() const;
  const Directory& directory() const { return *directory_; }
  const os::File& pages() const { return pages_; }
  const os::File& index() const { return index_; }

  bool read_entries(SlotIndex first, std::span<KeptEntry> entries, Error& error) const;
  // Calls visit(slot, entry) for each of the first slots, sound or not.
  template <class Visit>
  bool for_each_entry(SlotIndex slots, Error& error, Visit visit) const {
    const os::ScopedArray<KeptEntry> entries(std::min(slots, kEntriesAtOnce));
    for (SlotIndex first = 0; first < slots; first += kEntriesAtOnce) {
      const std::span part(entries.begin(), std::min(slots - first, kEntriesAtOnce));
      if (!read_entries(first, part, error)) return false;
      for (SlotIndex i = 0; i < part.size(); ++i) visit(first + i, part[i]);
    }
    return true;
  }
  // Does not verify.
  bool read_page(SlotIndex slot, Page& page, Error& error) const;

  bool write_entries(SlotIndex first, std::span<const KeptEntry> entries, Error& error) const;
  bool write_pages(SlotIndex first, std::span<const Page> pages, Error& error) const;
  bool sync_pages(Error& error) const;
  bool sync_index(Error& error) const;
  // These give disk space back, and a failure does not matter. The first says whether the file system can.
  bool punch(SlotIndex first, SlotIndex end) const;
  void cut_pages(SlotIndex slots) const;
  void cut(SlotIndex slots) const;

  // Does not wait. `kind` is F_RDLCK, F_WRLCK or F_UNLCK. Returns 0 or an error, which is -EAGAIN if it is
  // taken.
  long lock(uint64_t byte, short kind) const;

 private:
  const Directory* directory_ = nullptr;
  os::File pages_;
  os::File index_;
};

// One of the LockBytes, on the mirrors that are added.
class KeptLock : os::Pinned {
 public:
  KeptLock(LockByte byte, bool is_exclusive) : byte_(byte), is_exclusive_(is_exclusive) {}
  ~KeptLock() { release(); }

  // Returns 0 or an error.
  long add(const KeptFiles& files);
  void release();

 private:
  LockByte byte_;
  bool is_exclusive_;
  std::array<const KeptFiles*, 2> locked_{};
  size_t count_ = 0;
};

}  // namespace nv::store
