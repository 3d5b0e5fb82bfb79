// Finding, in what is about to be committed, pointers that a later run could not follow.
#include "commit/segments/segments.h"
#include "features/checked/checked.h"
#include "features/checked/options.h"
#include "features/checked/shadow.h"
#include "heap/observers.h"
#include "heap/validator.h"
#include "os/loading/symbols.h"
#include "process/life/death.h"
#include "process/memory/change.h"

namespace nv::checked {
namespace {

// Smaller values are mostly numbers. Only a program that is not position-independent has memory there.
constexpr ByteRange kLikelyPointers{4 * kGiB, 128 * kTiB};
constexpr ByteRange kRuntimes{os::kPersistentZone.begin, os::kSegmentZone.end};

// Null if it is not an address that will be gone. A commit cannot wait for the table's lock, so a mapping
// that is just changing may be missed.
const char* target_of(Address value) {
  if (!kLikelyPointers.contains(value) || kShadowZone.contains(value)) return nullptr;
  if (kRuntimes.contains(value)) {
    const store::SegmentId segment = commit::find_placement(value).segment;
    return segment != 0 ? heap::rules_of(segment).noun_if_moving() : nullptr;
  }
  for (const process::Mapping& mapping : process::mappings.overlapping({value, value + 1})) {
    if (mapping.range.contains(value) && mapping.is_mapped() && mapping.protection != PROT_NONE)
      return (mapping.protection & PROT_EXEC) != 0 ? "code" : "volatile memory";
  }
  return nullptr;
}

struct DanglingPointers final : heap::ChangeObserver {
  void changed(const heap::ChangedPart& change) override {
    change.for_each_word([&](Address place, Address value, Address /*before*/) {
      if (const char* target = target_of(value)) report(change, place, value, target);
    });
  }
  [[gnu::noinline]] void report(const heap::ChangedPart& change, Address place, Address value,
                                const char* target);

  std::array<Address, 16> reported{};  // The objects.
  std::atomic<size_t> report_count{0};
};
NV_SHARED_STATE(DanglingPointers, dangling_pointers, /*fork=*/os::kKept, /*resume=*/os::kKept);

void DanglingPointers::report(const heap::ChangedPart& change, Address place, Address value,
                              const char* target) {
  if (std::ranges::count(reported, change.object.begin) != 0) return;
  const size_t number = report_count++;
  if (number >= reported.size()) return;
  reported[number] = change.object.begin;
  const bool stops = options.dangling == Dangling::kStop;
  os::print_line(headline(stops ? "ERROR" : "WARNING", "dangling-after-restart", place));
  os::Text line = os::Text::of("byte ", place - change.object.begin, " of ");
  name_object(change.segment, change.object.begin, change.on_flusher, line);
  line.add(" holds ", os::Hex{value}, ", which points to ", target);
  if (os::Text global; os::describe_global(value, global)) line.add(" (", global, ")");
  os::print_line(line);
  if (stops) change.on_flusher ? os::abandon_program() : process::abandon_with_backtrace();
}

}  // namespace

void watch_for_dangling_pointers() { heap::watch_changes(dangling_pointers); }

}  // namespace nv::checked
