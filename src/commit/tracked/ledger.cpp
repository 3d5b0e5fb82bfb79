#include "commit/tracked/ledger.h"

#include <bit>

#include "commit/working_copy.h"
#include "os/atomic.h"

namespace nv::commit {

NV_SHARED_STATE(Writers, tracked_writers, /*fork=*/&Writers::forget, /*resume=*/os::kKept);
NV_THREAD_STATE(Ledger, ledger, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

static_assert(sizeof(SharedLedger) % kPageSize == 0 &&
              sizeof(SharedLedger) * process::kMaxThreads < 2 * kGiB);

// A new process inherits the mappings.
NV_THREAD_STATE(size_t, mapped_ledgers, /*fork=*/os::kReset, /*resume=*/os::kKept);

}  // namespace

// The table of threads may have been cleared by now.
void Writers::forget() {
  for (Writer& writer : std::span(all).first(used)) std::construct_at(&writer);
  word_watchers = 0;
  used = 0;
}

size_t file_offset_of_ledger(process::ThreadIndex thread) {
  return kPolicysOffset + thread * sizeof(SharedLedger);
}

SharedLedger& ledger_of(process::ThreadIndex thread) {
  if (thread >= mapped_ledgers) {
    const size_t count = std::bit_ceil(size_t{thread} + 1);
    map_part(file_offset_of_ledger(mapped_ledgers), (count - mapped_ledgers) * sizeof(SharedLedger));
    mapped_ledgers = count;
  }
  return at<SharedLedger>(mapped_parts + kPolicysOffset)[thread];
}

void map_ledger() {
  os::raise_to(tracked_writers.used, size_t{self.index} + 1);
  ledger.writer = &tracked_writers.all[self.index];
  ledger.shared = &ledger_of(self.index);
  ledger.tables = static_cast<LedgerTables*>(os::map_private(sizeof(LedgerTables)));
}

void clear_ledger() {
  for (const OwnLine& line : std::span(ledger.tables->lines).first(ledger.count))
    ledger.tables->index[line.bucket] = 0;
  ledger.count = 0;
  ledger.writer->line_count.store(0, std::memory_order_release);
  ledger.objects = {};
}

}  // namespace nv::commit
