#include "commit/tracked/dense_changes.h"

#include "commit/tracked/ordering.h"

namespace nv::commit {
namespace {

using process::ThreadIndex;

// These carry the thread's regions that have changed open pages, and then whatever those wait for: one for
// all of its changes, and one for each aligned run of kFoldedPages.
Key key_of_dense_changes(ThreadIndex thread) { return Key{1} << 61 | thread; }
Key key_of_dense_changes(ThreadIndex thread, PageIndex page) {
  return key_of_dense_changes(thread) | Key{page / kFoldedPages + 1} << 16;
}
static_assert(process::kMaxThreads <= 1 << 16);

// mask_of(line) gives the bytes of each of those lines.
template <class MaskOf>
void follow_changes_of(ThreadIndex other, PageIndex page, uint64_t lines, MaskOf mask_of) {
  const Key key = key_of_dense_changes(other, page);
  if (other == self.index || !dependence.may_carry(key)) return;
  const FoldedChanges& changes = ledger_of(other).dense_changes;
  bool overlaps = false;
  store::for_each_bit(lines & changes.lines[page % kFoldedPages], [&](size_t line) {
    overlaps |= (mask_of(line) & changes.masks[page % kFoldedPages][line]) != 0;
  });
  if (overlaps) dependence.pass_unseen(key, own_key());
}

void remember_changes(PageIndex page, uint64_t lines, const store::ByteMasks& masks) {
  FoldedChanges& changes = ledger.shared->dense_changes;
  if (!dependence.carries(key_of_dense_changes(self.index))) changes.lines = {};
  uint64_t& known_lines = changes.lines[page % kFoldedPages];
  store::for_each_bit(lines, [&](size_t line) {
    uint64_t& known = changes.masks[page % kFoldedPages][line];
    known = masks[line] | ((known_lines >> line & 1) != 0 ? known : 0);
  });
  known_lines |= lines;
  region_log.open_region();
  dependence.pass_unseen(own_key(), key_of_dense_changes(self.index));
  dependence.pass_unseen(own_key(), key_of_dense_changes(self.index, page));
}

}  // namespace

void order_dense_changes(PageIndex page, uint64_t lines, const store::ByteMasks& masks) {
  if (!needs_order()) return;
  follow_atomic_words(page, lines, masks);
  for (ThreadIndex other = 0; other < process::all_threads().size(); ++other)
    follow_changes_of(other, page, lines, [&](size_t line) { return masks[line]; });
  remember_changes(page, lines, masks);
}

void follow_dense_changes(const NotedBytes& bytes) {
  if (dependence.open_regions() == 0) return;
  for (ThreadIndex other = 0; other < process::all_threads().size(); ++other) {
    follow_changes_of(other, bytes.page(), uint64_t{1} << bytes.line_in_page(),
                      [&](size_t /*line*/) { return bytes.mask.load(std::memory_order_relaxed); });
  }
}

}  // namespace nv::commit
