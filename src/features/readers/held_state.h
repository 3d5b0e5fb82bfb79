// The state that a reader sees, and the hold that keeps the writer from overwriting it.
#pragma once

#include <bitset>

#include "commit/source.h"
#include "os/immortal.h"
#include "store/holds/follower.h"

namespace nv::readers {

// Any thread of the program may call these, in a RuntimeScope.
class HeldState final : public commit::Source {
 public:
  // The pages of the spans' and the names' records, which come before the heap.
  using RecordPages = std::bitset<store::page_of(store::kAreas[store::kHeapArea].range.begin)>;
  struct Changes {
    bool any = false;
    bool is_laid_out_anew = false;  // See commit::finish_reloading().
    RecordPages records;
  };

  constexpr HeldState() = default;

  // The newest state, or the snapshot that the settings name. All of it then counts as changed.
  bool open(const char* path, store::Error& error);
  // Both give up the hold. The second is for the supervisor, and does nothing if a thread has died in its
  // turn.
  void close();
  void close_at_exit();
  // Moves to the newest state, and the working copy with it. The world must be stopped.
  bool advance(store::Error& error);
  // What the last of those has changed.
  const Changes& changes() const { return changes_; }
  // Only for a caller that keeps all others out, in the first process.
  store::Follower& follower() { return *follower_; }
  bool crashed() { return follower_->state().crashed(); }

  const store::Directory& directory() const override { return directory_.value; }
  bool load(ByteRange place, size_t offset, store::Error& error) override;

 private:
  static constexpr size_t kBufferPages = 64;

  // Calls one of the next four in the first process. The caller has the turn.
  template <bool (HeldState::*kWork)()>
  bool run(store::Error& error);
  bool open_here();
  bool close_here();
  bool advance_here();
  bool load_here();

  os::Immortal<store::Directory> directory_;
  os::Immortal<store::Follower> follower_;
  Changes changes_;
  os::Lock turn_;
  bool is_advancing_ = false;
  os::Text path_;

  // The arguments and the outcome of the work that has the turn.
  ByteRange place_;
  size_t offset_ = 0;
  bool has_succeeded_ = false;
  store::Error error_;
  std::array<store::Page, kBufferPages> buffer_{};
};

NV_EXTERN HeldState held_state;

}  // namespace nv::readers
