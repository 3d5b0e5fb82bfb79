#include "commit/tracked/ordering.h"

#include "commit/tracked/dense_changes.h"
#include "commit/tracked/loose_writes.h"
#include "commit/tracked/records.h"
#include "commit/tracked/tracked_policy.h"
#include "commit/tracked/twins.h"
#include "commit/working_copy.h"
#include "os/atomic.h"

namespace nv::commit {
namespace {

using process::ThreadIndex;

// What regions that used atomic words still wait for: all of them, and those whose words are not all known.
constexpr Key kAnyWordKey = key_of_thread(Dependence::kLoose + 1);
constexpr Key kUnknownWordsKey = key_of_thread(Dependence::kLoose + 2);
// What any region that has ended still waits for. That may be a region which presume_all() passes over.
constexpr Key kEndedRegionsKey = key_of_thread(Dependence::kLoose + 3);

struct Ordering {
  std::atomic<uint32_t> presumed;
  // Who last logged work that may be for another's region, and when; and when any other thread last did.
  ThreadIndex last_worker;
  Duration last_work;
  Duration others_last_work;
  Duration
      last_cut;  // A region's start is a cut, so work from before this was for none that is presumed later.
};
NV_SHARED_STATE(Ordering, ordering, /*fork=*/os::kReset, /*resume=*/os::kKept);

// It has unlocked, but what it wrote is still in its ledger.
bool has_open_region(ThreadIndex thread) {
  const process::Thread& entry = process::thread_table[thread];
  return is_in_region(entry) || (entry.live() && tracked_writers.all[thread].has_written);
}

bool is_only_presumed(ThreadIndex thread) {
  return tracked_writers.all[thread].is_presumed && !tracked_writers.all[thread].has_written;
}

std::span<const NotedBytes> words_of(ThreadIndex thread) {
  const size_t count = std::min<size_t>(tracked_writers.all[thread].word_count, kListedWords);
  return std::span(ledger_of(thread).words).first(count);
}

Key key_of_word(const NotedBytes& word) {
  return word.line() + align_down(std::countr_zero(word.mask.load()), 8);
}

bool has_unlisted_words(ThreadIndex thread) { return tracked_writers.all[thread].word_count > kListedWords; }

bool shares_word_with(ThreadIndex other) {
  if (tracked_writers.all[other].word_count == 0) return false;
  return has_unlisted_words(self.index) ||
         std::ranges::any_of(words_of(self.index),
                             [&](const NotedBytes& word) { return is_among_words(other, word); });
}

// A thread that has the page open may have changed the word too, unseen. Its change is logged here, and its
// own comparison will no longer find it. So each region needs the other.
void tie_to_opener(const NotedBytes& word) {
  const TwinNumber twin = twin_of(word.page());
  if (twin == 0) return;
  tie_to(twin_entry(twin).first_opener);
  if (twin_entry(twin).is_joint) presume_all(own_key(), self.index);
}

// The other threads' words are read after the values, so a change that those have is not missed.
void acquire_words() {
  for (ThreadIndex other = 0; other < process::all_threads().size(); ++other) {
    if (other != self.index && shares_word_with(other)) presume_if_open(other, own_key());
  }
  for (const NotedBytes& word : words_of(self.index)) dependence.pass(key_of_word(word), own_key());
  for (const NotedBytes& bytes : ledger.lines()) {
    if (!bytes.is_atomic()) continue;
    if (has_twins()) tie_to_opener(bytes);
    follow_dense_changes(bytes);
  }
  dependence.pass(has_unlisted_words(self.index) ? kAnyWordKey : kUnknownWordsKey, own_key());
}

// A thread that waits for its own writes cannot be doing them for a region that waits for it. Nor is a region
// still waiting for other threads' work, once they have long stopped.
bool is_idle(ThreadIndex thread, Duration quiet) {
  const Duration last = ordering.last_worker == self.index ? ordering.others_last_work : ordering.last_work;
  return is_only_presumed(thread) &&
         (last <= tracked_writers.all[thread].presumed_at || os::now() - last >= quiet);
}

}  // namespace

void presume_if_open(ThreadIndex thread, Key key) {
  if (!has_open_region(thread)) return;
  if (!dependence.is_open(thread)) {
    dependence.open(thread, key_of_thread(thread), redo_log().tail());
    tracked_writers.all[thread].is_presumed = true;
    tracked_writers.all[thread].presumed_at = ordering.last_cut;
    os::raise_to(tracked_writers.used, size_t{thread} + 1);
    ++ordering.presumed;
    all_regions.held_locks[thread].is_awaited = true;
  }
  dependence.set_loose(thread, false);
  dependence.pass_unseen(key_of_thread(thread), key);
}

void presume_all(Key key, std::optional<ThreadIndex> except) {
  for (ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
    if (thread != except) presume_if_open(thread, key);
  }
  dependence.pass(key_of_thread(Dependence::kAbandoned), key);
  dependence.pass(kEndedRegionsKey, key);
}

void stop_presuming(ThreadIndex thread) {
  if (tracked_writers.all[thread].is_presumed) --ordering.presumed;
  tracked_writers.all[thread].is_presumed = false;
}

void note_work_of(ThreadIndex thread) {
  if (std::exchange(ordering.last_worker, thread) != thread) ordering.others_last_work = ordering.last_work;
  ordering.last_work = os::now();
}

void note_cut() { ordering.last_cut = ordering.last_work; }

void add_own_writes() {
  records.add_own_ledger();
  if (ledger.writer->word_count.load(std::memory_order_relaxed) != 0) acquire_words();
}

void follow_atomic_words(PageIndex page, uint64_t lines, const store::ByteMasks& masks) {
  const auto is_changed = [&](const NotedBytes& word) {
    return word.page() == page && (lines >> word.line_in_page() & 1) != 0 &&
           (masks[word.line_in_page()] & word.mask) != 0;
  };
  for (ThreadIndex other = 0; other < process::all_threads().size(); ++other) {
    if (other == self.index || tracked_writers.all[other].word_count == 0) continue;
    if (has_unlisted_words(other) || std::ranges::any_of(words_of(other), is_changed))
      presume_if_open(other, own_key());
  }
  dependence.pass(kAnyWordKey, own_key());
}

void tie_to(ThreadIndex thread) {
  if (thread == self.index) return;
  presume_if_open(thread, own_key());
  presume_if_open(self.index, key_of_thread(thread));
}

void order_region_end() {
  if (options.has_unseen_workers && ledger.writer->has_written) {
    presume_all(own_key(), self.index);
    note_work_of(self.index);
    // Any thread may be handed this work unseen, and then sync without having written.
    dependence.pass_unseen(own_key(), kLooseKey);
  }
  if (dependence.open_regions() != 0) dependence.pass(kLooseKey, own_key());
}

// Whoever uses the words next must wait for all that this region still waits for.
void pass_on_from_ended_region() {
  if (dependence.open_regions() != 0 && needs_order()) dependence.pass_unseen(own_key(), kEndedRegionsKey);
  Writer& writer = *ledger.writer;
  if (writer.word_count.load(std::memory_order_relaxed) == 0) return;
  for (const NotedBytes& word : words_of(self.index)) dependence.pass(own_key(), key_of_word(word));
  dependence.pass(own_key(), kAnyWordKey);
  if (has_unlisted_words(self.index)) dependence.pass(own_key(), kUnknownWordsKey);
  writer.word_count = 0;
  writer.has_shared_words = false;
  if (writer.watches_words.exchange(false)) --tracked_writers.word_watchers;
}

bool is_among_words(ThreadIndex thread, const NotedBytes& bytes) {
  if (has_unlisted_words(thread) && bytes.is_atomic()) return true;
  return std::ranges::any_of(words_of(thread), [&](const NotedBytes& word) { return word.overlaps(bytes); });
}

void tell_word_watchers(const NotedBytes& bytes) {
  const ByteRange own = ByteRange::sized(address_of(ledger.shared), sizeof(SharedLedger));
  for (ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
    Writer& writer = tracked_writers.all[thread];
    const bool is_its_own = thread == self.index && own.contains(address_of(&bytes));
    if (writer.watches_words && !is_its_own && is_among_words(thread, bytes)) writer.has_shared_words = true;
  }
}

void nudge(ThreadIndex thread) {
  ++process::world_changes;
  process::interrupt(process::thread_table[thread]);
}

// The cut shows whether the other threads are still writing.
void TrackedPolicy::keep_waiting(Duration quiet) const {
  if (ordering.presumed == 0 && !is_cut_wanted()) return;
  process::in_runtime([&] {
    ensure_view();
    if (ledger.noting == Noting::kLoose) spill();
    const LogGuard guard;
    if (!try_to_cut(std::nullopt)) return ask_for_cut();
    for (ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
      if (thread == self.index || !is_idle(thread, quiet)) continue;
      stop_presuming(thread);
      region_log.append_record(thread, true, {{}, store::checksum({})});
      open_regions.ended.notify();
    }
  });
}

bool TrackedPolicy::awaits(const Thread& thread) const {
  return !is_only_presumed(thread.index()) && ReleasePolicy::awaits(thread);
}

bool TrackedPolicy::is_in_the_way(const Thread& thread) const {
  const bool holds_up_cut = is_cut_wanted() && tracked_writers.all[thread.index()].turn == Writer::kOwners;
  return holds_up_cut || ReleasePolicy::is_in_the_way(thread);
}

// A thread may have left its region just as another presumed it, and whoever asked for a cut may have given
// up.
bool TrackedPolicy::make_durable(config::Counters& counters, snapshot::Scheduler& scheduler) const {
  for (ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
    const Writer& writer = tracked_writers.all[thread];
    const bool is_stale = ordering.presumed != 0 && writer.is_presumed && !has_open_region(thread);
    if (is_stale || (is_cut_wanted() && writer.turn != Writer::kNotLoose)) nudge(thread);
  }
  return ReleasePolicy::make_durable(counters, scheduler);
}

}  // namespace nv::commit
