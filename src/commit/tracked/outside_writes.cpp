// Telling other processes' writes to the working copy from the threads' own; see write_observer.h.
//
// This runs on the flusher too, which must map nothing. So it reads ledgers from the working copy's file.
#include "commit/tracked/ordering.h"
#include "commit/tracked/tracked_policy.h"
#include "commit/tracked/twins.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

template <class Visit>
void for_each_line_in_file(process::ThreadIndex thread, Visit visit) {
  std::array<NotedBytes, 256> some;
  const size_t count = tracked_writers.all[thread].line_count;
  for (size_t done = 0; done < count; done += some.size()) {
    const std::span part = std::span(some).first(std::min(some.size(), count - done));
    check_copying(working_file->read_padded(part.data(), part.size_bytes(),
                                            file_offset_of_ledger(thread) + done * sizeof(NotedBytes)));
    for (const NotedBytes& bytes : part) visit(bytes);
  }
}

}  // namespace

bool TrackedPolicy::is_writing_loosely() const { return ledger.noting != Noting::kOwn && writes_loosely(); }

// The other process may have changed an atomic word since, and its sync must not wait for a thread that never
// releases. So those bytes stay, and loose ones too, which commit no sooner than that process's do.
uint64_t TrackedPolicy::leave_out_unlogged(PageIndex page, uint64_t lines, store::ByteMasks& masks) const {
  for (process::ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
    if (!tracked_writers.all[thread].has_written) continue;
    for_each_line_in_file(thread, [&](const NotedBytes& bytes) {
      const uint64_t line = uint64_t{1} << bytes.line_in_page();
      if (bytes.page() != page || bytes.is_atomic() || (lines & line) == 0) return;
      if ((masks[bytes.line_in_page()] &= ~bytes.mask) == 0) lines &= ~line;
    });
  }
  return lines;
}

// The changes may follow from what an open region has stored, or be its own: in an open page, or atomic.
void TrackedPolicy::logging_outside_writes(std::span<const std::byte> changes, Key key) const {
  for (process::ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
    const Writer& writer = tracked_writers.all[thread];
    if (writer.has_written && !writer.is_outside_regions) presume_if_open(thread, key);
  }
  if (has_twins()) store::for_each_change(changes, share_twin_in_file);
}

}  // namespace nv::commit
