// Allocating in a vault that the calling thread shows.
#pragma once

#include "spaces/layout.h"
#include "store/error.h"

namespace nv::spaces {

// Holds the lock on an arena. Its changes are published at once, and whoever uses it next depends on them, as
// with names.
class Books {
 public:
  Books(VaultId vault, heap::Arena arena);
  ~Books();
  Books(const Books&) = delete;
  Books& operator=(const Books&) = delete;

  const heap::Arena& arena() const { return arena_; }
  // For a caller that changes the arena itself.
  void note_change() { is_changed_ = true; }

  // Empty if there is no room. clear() zeroes it.
  heap::Arena::Block allocate(size_t size);
  static void clear(const heap::Arena::Block& block);
  // It must be live.
  void deallocate(Address block);
  // Gives free memory back to the system and the disk, if no crash can bring it back to life. Outside a
  // region, that ends the thread's unlocked writes.
  void give_back();

  static bool reserve(store::Error& error);
  // Whether giving back is worth taking the lock.
  static bool has_much_idle(VaultId vault);

 private:
  VaultId vault_;
  heap::Arena arena_;
  bool is_changed_ = false;
};

}  // namespace nv::spaces
