// Noting a store, for its stub. This file is compiled without vector registers, and calls no function that is
// not, so that the stub need not save them.
#include "arch/stores.h"
#include "commit/tracked/ledger.h"
#include "commit/validator.h"
#include "commit/working_copy.h"
#include "process/stores/stores.h"

namespace nv::commit {
namespace {

using process::OwnSite;
using store::kLineSize;

static_assert(Writer::kAnyones == arch::kStoreDone);

// A longer string opens its pages.
constexpr size_t kLongestString = 16 * kKiB;
// A site is dense if so many of its stores have moved to a distant page, or followed a release, no more often
// than this. Opening a page costs about as much as a thousand stores in a stub, or two that fault.
constexpr uint16_t kPatchedRound = 4096;
constexpr uint16_t kFaultingRound = 64;
constexpr uint16_t kMostScatter = 4;

constexpr uint64_t low_bits(size_t count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

struct Translation {
  Address to_alias;
  Address to_place;
};

constexpr Placement kHeapPlacement;

bool translate(ByteRange bytes, Translation& found) {
  if (ledger.heap.contains(bytes.begin)) {
    found = {mapped_parts + kPagesOffset - store::kBase, 0};
    return self.readable.contains(bytes.begin) ||
           own_view.readable_chunks[offset_of(bytes.begin) >> std::countr_zero(working_copy.chunk_size)];
  }
  const Grant& grant = ledger.grant_for(bytes.begin);
  found = {grant.to_alias, grant.to_place};
  return grant.epoch == ledger.grant_epoch && grant.range.contains(bytes.begin) &&
         bytes.end <= grant.range.end;
}

bool is_within(ByteRange range, ByteRange object) {
  return object.begin <= range.begin && range.end <= object.end;
}

// The address is the range's first in a closed page. Looking may fault, and that may cost the grants.
bool is_in_object(ByteRange range, Address address) {
  if (validator == nullptr || is_within(range, ledger.objects[0]) || is_within(range, ledger.objects[1]))
    return true;
  const uint64_t epoch = ledger.grant_epoch;
  const ByteRange object = validator->find_object(
      ledger.heap.contains(address) ? kHeapPlacement : ledger.grant_for(address).placement, address);
  if (ledger.grant_epoch != epoch) return false;
  ledger.objects[1] = ledger.objects[0];
  ledger.objects[0] = object;
  return is_within(range, ledger.objects[0]);
}

// The locked instruction also orders this against a thread that is about to take the ledger.
bool take_turn() {
  uint8_t turn = ledger.writer->turn.load(std::memory_order_relaxed);
  return turn == Writer::kOwners ||
         (turn == Writer::kAnyones && ledger.writer->turn.compare_exchange_strong(turn, Writer::kOwners));
}

bool knows_whose() {
  if (ledger.noting == Noting::kOwn) [[likely]] {
    return true;
  }
  if (ledger.noting == Noting::kLoose) return take_turn();
  if (ledger.tables == nullptr || writes_loosely()) return false;
  begin_own_writes();
  return true;
}

// Returns the number of the line, which it adds if need be.
size_t find_line(Address view, Translation translation, OwnSite& site) {
  LedgerTables& tables = *ledger.tables;
  size_t bucket = view * 0x9e3779b97f4a7c15 >> (64 - LedgerTables::kIndexBits);
  for (; tables.index[bucket] != 0; bucket = (bucket + 1) % tables.index.size()) {
    if (tables.lines[tables.index[bucket] - 1].view == view) return tables.index[bucket] - 1;
  }
  const uint32_t number = ledger.count++;
  OwnLine& line = tables.lines[number];
  line.view = view;
  line.alias = at<Line>(view + translation.to_alias);
  // A fault for reading maps the pages around this one too.
  static_cast<void>(*static_cast<volatile uint64_t*>(line.alias->data()));
  line.bucket = static_cast<uint16_t>(bucket);
  tables.index[bucket] = static_cast<uint16_t>(ledger.count);
  ledger.shared->lines[number].place.store(view + translation.to_place, std::memory_order_relaxed);
  ledger.shared->lines[number].mask.store(0, std::memory_order_relaxed);
  ledger.writer->line_count.store(ledger.count, std::memory_order_release);
  const auto page = static_cast<uint32_t>(view / kPageSize);
  site.scatter += page - std::exchange(site.last_page, page) + 1 > 2 ? 1 : 0;
  return number;
}

// The locked instruction keeps the word from being read before others can know.
void list_word(Address line, uint64_t mask) {
  Writer& writer = *ledger.writer;
  const uint32_t count = writer.word_count.load(std::memory_order_relaxed);
  bool is_listed = count > kListedWords;
  for (size_t i = 0; i < count && !is_listed; ++i)
    is_listed = ledger.shared->words[i].place == line && ledger.shared->words[i].mask == mask;
  if (!is_listed && count < kListedWords) {
    ledger.shared->words[count].place.store(line, std::memory_order_relaxed);
    ledger.shared->words[count].mask.store(mask, std::memory_order_relaxed);
  }
  if (!is_listed) writer.word_count = count + 1;
  if (writer.has_savepoint && !writer.watches_words.exchange(true)) ++tracked_writers.word_watchers;
}

// Only the bytes that are new to the ledger are copied, since another thread may have changed them meanwhile.
void note_line(Address view, uint64_t mask, Translation translation, bool is_atomic, OwnSite& site) {
  site.scatter += std::exchange(site.last_round, ledger.round) != ledger.round ? 1 : 0;
  const size_t number = find_line(view, translation, site);
  NotedBytes& noted = ledger.shared->lines[number];
  if (is_atomic) noted.place.store(view + translation.to_place + 1, std::memory_order_relaxed);
  const uint64_t known = noted.mask.load(std::memory_order_relaxed);
  if ((mask & ~known) == 0) return;
  OwnLine& line = ledger.tables->lines[number];
  const bool keeps_old_bytes =
      ledger.writer->has_savepoint.load(std::memory_order_relaxed) || are_changes_watched();
  store::for_each_word(keeps_old_bytes ? mask & ~known : 0, [&](size_t word, uint64_t fresh) {
    line.before[word] = (line.before[word] & ~fresh) | ((*line.alias)[word] & fresh);
  });
  noted.mask.store(known | mask, std::memory_order_release);
}

// Doing this again does no harm, and is needed whenever an obstacle has been removed.
Obstacle try_to_note(StoreRequest& request, OwnSite& site, Address& to_alias) {
  if (!knows_whose()) return Obstacle::kWhose;
  const ByteRange range = request.range;
  if (ledger.count + range.size() / kLineSize + 2 > kLedgerLines) return Obstacle::kNoRoom;
  bool is_checked = request.is_runtimes;
  bool has_noted = false;
  bool has_skipped = false;
  for (Address line = align_down(range.begin, kLineSize); line < range.end; line += kLineSize) {
    const ByteRange bytes = range & ByteRange{line, line + kLineSize};
    request.address = bytes.begin;
    Translation translation{};
    if (!translate(bytes, translation)) return Obstacle::kNoGrant;
    uint64_t mask = low_bits(bytes.size());
    if (request.mask != 0) mask &= request.mask >> (bytes.begin - range.begin);
    mask <<= bytes.begin - line;
    if (request.is_atomic && ledger.noting == Noting::kOwn && needs_order())
      list_word(line + translation.to_place, mask);
    if (ledger.open_pages.contains(store::page_of(line + translation.to_place))) {
      has_skipped = true;
      continue;
    }
    if (!std::exchange(is_checked, true) && !is_in_object(range, bytes.begin)) return Obstacle::kUnchecked;
    if (ledger.pages_to_open != 0 && !request.is_runtimes) return Obstacle::kOpensPage;
    // The working copies of two neighbouring segments lie apart.
    if (has_noted && translation.to_alias != to_alias) return Obstacle::kRefused;
    note_line(line, mask, translation, request.is_atomic, site);
    to_alias = translation.to_alias;
    has_noted = true;
  }
  ledger.has_stored = true;
  // The program may have protected the part that is open, so only the view will do for that.
  return has_skipped ? (has_noted ? Obstacle::kRefused : Obstacle::kIsOpen) : Obstacle::kNone;
}

void ask_for_help(StoreRequest& request) {
  const bool has_large_stack = os::kPrivateZone.contains(address_of(&request));
  arch::nv_call_keeping_vectors(remove_obstacle, &request, has_large_stack ? 0 : self.work_stack);
}

// Returns whether the site may be due for review().
bool count_use(OwnSite& site) { return ++site.uses % kFaultingRound == 0; }

// Atomic stores stay in their stubs, since nothing else could tell that they are atomic. Only names need
// that.
void review(StoreRequest& request, OwnSite& site) {
  if (site.patch != nullptr && site.uses % kPatchedRound != 0) return;
  if (std::exchange(site.scatter, 0) > kMostScatter || (request.is_atomic && options.has_names)) return;
  request.obstacle = Obstacle::kIsDense;
  ask_for_help(request);
}

// Returns false if it writes nothing, or too much.
bool describe(Address address, arch::StoreShape shape, uint64_t extra, StoreRequest& request) {
  request.range = {address, address + shape.size};
  if (shape.is_string != 0) {
    request.range.end = address + extra * shape.size;
    return extra != 0 && extra <= kLongestString / shape.size;
  }
  if (shape.is_masked == 0) return true;
  const size_t element = size_t{1} << shape.element_bits;
  if (element == 1) request.mask = extra & low_bits(shape.size);
  store::for_each_bit(element == 1 ? 0 : extra & low_bits(shape.size >> shape.element_bits),
                      [&](size_t each) { request.mask |= low_bits(element) << each * element; });
  if (request.mask == 0) return false;
  request.range = {address + std::countr_zero(request.mask), address + std::bit_width(request.mask)};
  request.mask >>= std::countr_zero(request.mask);
  return true;
}

bool is_runtimes_store() { return self.busy > 1 || self.in_gate; }

// A store that is refused goes to the view, where it faults if it must.
[[gnu::noinline, gnu::flatten]] Address note_any_store(Address address, arch::StoreShape shape,
                                                       uint64_t extra, void** done, bool is_due) {
  StoreRequest request{
      {}, 0, static_cast<uint16_t>(shape.site), shape.is_atomic != 0, is_runtimes_store(), Obstacle::kNone,
      0};
  if (!has_store() || !describe(address, shape, extra, request)) return address;
  OwnSite& site = process::own_sites.all[shape.site];
  if (is_due) review(request, site);
  Address to_alias = 0;
  while ((request.obstacle = try_to_note(request, site, to_alias)) > Obstacle::kRefused) {
    ask_for_help(request);
    if (request.obstacle == Obstacle::kRefused) break;
  }
  // The runtime's own stores belong together, so it keeps its turn until it is done. And only this thread can
  // show its stores to the validator.
  if (ledger.noting == Noting::kLoose && !request.is_runtimes && ledger.open_pages.empty() &&
      !are_changes_watched() && ledger.writer->turn.load(std::memory_order_relaxed) == Writer::kOwners)
    *done = &ledger.writer->turn;
  return address + (request.obstacle == Obstacle::kNone ? to_alias : 0);
}

// The most common kind: a plain one within a line.
bool is_simple(Address address, arch::StoreShape shape) {
  return (shape.is_masked | shape.is_atomic | shape.is_string) == 0 &&
         address % kLineSize + shape.size <= kLineSize && ledger.noting != Noting::kLoose &&
         ledger.count < kLedgerLines && ledger.pages_to_open == 0;
}

}  // namespace
}  // namespace nv::commit

extern "C" [[gnu::flatten]] nv::Address nv::arch::nv_note_store(Address address, StoreShape shape,
                                                                uint64_t extra, void** done) {
  using namespace commit;  // NOLINT(google-build-using-namespace): only its name is of another layer
  OwnSite& site = process::own_sites.all[shape.site];
  const bool is_due = count_use(site);
  const ByteRange range{address, address + shape.size};
  Translation translation{};
  if (is_due || !is_simple(address, shape) || !knows_whose() || !translate(range, translation)) [[unlikely]] {
    return note_any_store(address, shape, extra, done, is_due);
  }
  if (ledger.open_pages.contains(store::page_of(address + translation.to_place))) {
    ledger.has_stored = true;
    return address;
  }
  if (!is_runtimes_store() && !is_in_object(range, address)) [[unlikely]] {
    return note_any_store(address, shape, extra, done, false);
  }
  const uint64_t mask = low_bits(shape.size) << address % kLineSize;
  note_line(align_down(address, kLineSize), mask, translation, false, site);
  ledger.has_stored = true;
  return address + translation.to_alias;
}
