// The twins of open pages. A page has one, however many threads have it open, and any thread that logs bytes
// of the page brings it up to date. So what differs from it is what nobody has logged yet.
#pragma once

#include "commit/state.h"
#include "store/log/change.h"

namespace nv::commit {

using TwinNumber = uint32_t;  // Never 0.

struct Twin {
  TwinNumber next_free;
  uint32_t openers;
  std::atomic<process::ThreadIndex> first_opener;
  std::atomic<bool> is_zero;  // It then has no page.
  // Once these are set they stay. A second thread has opened it, so nobody knows whose its changes are;
  // another thread has written to the page, or freed a block there.
  std::atomic<bool> is_joint;
  std::atomic<bool> is_disturbed;
  // Another thread's atomic word there has been logged, with whatever the opener did to it unseen.
  bool has_shared_words;
  // A block there has been freed since the last comparison, so the page is in use even if it does not differ.
  std::atomic<bool> was_scratch;
};

// A thread that is kept from some memory can reach the twins' pages only while one of these exists.
class TwinsShown : os::Pinned {
 public:
  TwinsShown();
  ~TwinsShown();
};

size_t count_twins();
inline bool has_twins() { return count_twins() != 0; }
// 0 if nobody has the page open.
TwinNumber twin_of(PageIndex page);
Twin& twin_entry(TwinNumber number);
const Page& twin_page(TwinNumber number);

// These need the log's lock. The first takes the page as the view has it.
TwinNumber take_twin(PageIndex page);
void give_twin(PageIndex page);
void update_twins(std::span<const std::byte> changes);
// The same for another process's change, which makes the twin joint. It maps nothing, so the flusher may call
// it.
void share_twin_in_file(const store::Change& change);

}  // namespace nv::commit
