// The pages that a thread has made writable in its view, where noting each store would cost more, or cannot
// be done.
//
// What differs from a page's twin is the thread's own, except for the bytes in other threads' ledgers. In a
// program with names, a second thread opens the page too only if it has no other way. Its changes then count
// as loose.
#pragma once

#include "arch/pages.h"
#include "commit/tracked/ledger.h"
#include "commit/tracked/page_heat.h"
#include "commit/tracked/twins.h"
#include "os/time_budget.h"

namespace nv::commit {

// How many pages a dense site may open out of sequence before it is patched again.
constexpr uint16_t kDenseCredit = 32;

struct DensePage {
  PageIndex page;
  TwinNumber twin;  // 0 once it has been closed.
  uint16_t idleness;
  bool was_used;
  bool is_revisited;  // It has been written again after a pause, so it may well be once more.
};

class DensePages {
 public:
  bool empty() const { return pages_.empty(); }
  bool has_room(int times = 1) const;
  bool is_comparing() const { return is_comparing_; }

  // Pages that another thread has open are left out, unless they are needed.
  void open(PageRun run, PageRun needed);
  // Before the ledger is published: opens those of its pages that have grown hot.
  void open_hot();
  // Logs their changes without ending anything. Those that have long been idle close in any case.
  void publish(bool closes_all);
  // For a block that is being freed: gives each word that has changed those bits of its twin's.
  void give_up_changes(ByteRange place, uint64_t kept_bits) const;

  Streams streams;
  PageHeat heat;
  Duration rests_until{};  // Before which it opens no page for loose writes, unless it must.

 private:
  void open_closed(PageRun run, PageRun needed);
  void protect_closed();

  os::Array<DensePage> pages_;
  os::Array<PageIndex> hot_;
  bool is_comparing_ = false;
};
NV_EXTERN DensePages dense_pages;  // For each thread.

NV_EXTERN arch::Differ page_differ;

bool is_open_elsewhere(PageIndex page);
// Whether a store that could be noted may open its page instead.
bool may_open_for_speed();
// Asks the threads that have these pages open to close them, and waits a little. Returns false if it has
// given up on some.
bool ask_for_pages(PageRun run);

}  // namespace nv::commit
