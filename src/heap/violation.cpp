// Reporting a write that must not be committed.
#include "commit/segments/segments.h"
#include "heap/guards.h"
#include "heap/names.h"
#include "heap/validator.h"
#include "process/life/death.h"

namespace nv::heap {
namespace {

// A name also has the size that a broken last word has lost.
void describe_object(const commit::Placement& placement, Address object, std::optional<size_t>& size,
                     bool on_flusher, os::Text& text) {
  if (placement.segment != 0)
    return rules_of(placement.segment).describe(placement.segment, object, on_flusher, text);
  const std::optional<size_t> named_size = quote_name(object, on_flusher, text);
  if (!size) size = named_size;
  if (text.empty()) text.add("the object");
  text.add(" at ", os::Hex{object});
}

}  // namespace

void report(const commit::Placement& placement, Violation violation, bool on_flusher) {
  auto& [kind, address, block, size] = violation;
  const size_t header = header_size_in(placement.segment);
  const Address object = block.begin + header;
  os::Text subject;
  if (kind == Violation::kOverrun || kind == Violation::kUnderrun) {
    if (size) *size -= header;
    describe_object(placement, object, size, on_flusher, subject);
  } else if (placement.segment != 0) {
    rules_of(placement.segment).describe(placement.segment, 0, on_flusher, subject.add(" of "));
  }
  // A segment whose objects have headers is known by offsets, and has no one address for the flusher.
  os::Text place;
  header != 0 ? place.add("offset ", address - placement.range.begin) : place.add(os::Hex{address});
  os::Text line = os::Text::of("memory error: a write ");
  if (kind == Violation::kMetadata) line.add("to ", place, ", in the allocator's metadata", subject);
  if (kind == Violation::kFreed) line.add("to ", place, ", in free memory", subject);
  if (kind == Violation::kFreed && !block.empty() && address >= object)
    line.add(", at byte ", address - object, " of a block of ", block.size() - header,
             " that is not allocated");
  if (kind == Violation::kUnderrun) line.add("before the start of ", subject);
  if (kind == Violation::kOverrun) line.add("past the end of ", subject, ", at byte ", address - object);
  if (kind == Violation::kOverrun && size) line.add(" of its ", *size);
  if (kind == Violation::kOverrun && !size) line.add(", or before the start of the next");
  os::warn(line, ". The program ends here, and the store keeps the state from before");
  on_flusher ? os::abandon_program() : process::abandon_with_backtrace();
}

void refuse_overrun(ByteRange block) {
  const std::optional<size_t> size = read_size(block, ReadInPlace());
  const Address broken =
      size ? find_broken_canary(block, *size, ReadInPlace()) : find_broken_trailer(block, ReadInPlace());
  report(commit::find_placement(block.begin), {Violation::kOverrun, broken, block, size});
}

}  // namespace nv::heap
