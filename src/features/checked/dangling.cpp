#include "features/checked/dangling.h"

#include "features/checked/report.h"
#include "features/checked/shadow.h"
#include "heap/validator.h"
#include "os/loading/symbols.h"
#include "process/life/death.h"
#include "process/memory/change.h"

namespace nv::checked {
namespace {

// Smaller values are mostly numbers. Only a program that is not position-independent has memory there.
constexpr ByteRange kLikelyPointers{4 * kGiB, 128 * kTiB};
constexpr ByteRange kRuntimes{os::kPersistentZone.begin, os::kSegmentZone.end};

constinit bool stops_at_report = false;
constinit std::array<Address, 16> reported{};
constinit std::atomic<size_t> report_count{0};

// Null if it is not an address that will be gone. A commit cannot wait for the table's lock, so a mapping
// that is just changing may be missed.
const char* target_of(Address value) {
  if (!kLikelyPointers.contains(value) || kShadowZone.contains(value)) return nullptr;
  if (kRuntimes.contains(value)) return pool_at(value) != 0 ? "a pool" : nullptr;
  for (const process::Mapping& mapping : process::mappings.overlapping({value, value + 1})) {
    if (mapping.range.contains(value) && mapping.is_mapped() && mapping.protection != PROT_NONE)
      return (mapping.protection & PROT_EXEC) != 0 ? "code" : "volatile memory";
  }
  return nullptr;
}

[[gnu::noinline]] void report_pointer(const heap::ChangedPart& change, Address place, Address value,
                                      const char* target) {
  if (std::ranges::count(reported, change.object.begin) != 0) return;
  const size_t number = report_count++;
  if (number >= reported.size()) return;
  reported[number] = change.object.begin;
  os::print_line(headline(stops_at_report ? "ERROR" : "WARNING", "dangling-after-restart", place));
  os::Text line = os::Text::of("byte ", place - change.object.begin, " of ");
  name_object(change.segment, change.object.begin, change.on_flusher, line);
  line.add(" holds ", os::Hex{value}, ", which points to ", target);
  if (os::Text global; os::describe_global(value, global)) line.add(" (", global, ")");
  os::print_line(line);
  if (stops_at_report) change.on_flusher ? os::abandon_program() : process::abandon_with_backtrace();
}

void look_at(const heap::ChangedPart& change) {
  constexpr size_t kWord = sizeof(Address);
  for (Address place = align_up(change.part.begin, kWord); place + kWord <= change.part.end; place += kWord) {
    const size_t offset = place - change.part.begin;
    Address value = 0;
    std::memcpy(&value, change.bytes + offset, kWord);
    if (change.before != nullptr && std::memcmp(&value, change.before + offset, kWord) == 0) continue;
    if (const char* target = target_of(value)) report_pointer(change, place, value, target);
  }
}

}  // namespace

void watch_for_dangling_pointers(bool stops) {
  stops_at_report = stops;
  heap::show_change = look_at;
}

}  // namespace nv::checked
