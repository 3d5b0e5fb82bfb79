#include "heap/violation.h"

#include "commit/segments/segments.h"
#include "heap/guards.h"
#include "heap/validator.h"
#include "heap/names.h"
#include "process/life/death.h"

namespace nv::heap {
namespace {

// A name also has the size that a broken last word has lost.
void describe_object(const commit::Territory& territory, Address object, std::optional<size_t>& size,
                     bool on_keeper, os::Text& text) {
  if (territory.vault != 0) return vault_rules->describe(territory.vault, object, on_keeper, text);
  for_each_name(on_keeper, [&](const NameRecord& record, std::string_view name) {
    if (record.object != object || is_hidden_name(name)) return false;
    text.add("\"", name, "\"");
    size = size.value_or(record.size);
    return true;
  });
  if (text.empty()) text.add("the object");
  text.add(" at ", os::Hex{object});
}

}  // namespace

void report(const commit::Territory& territory, Violation violation, bool on_keeper) {
  auto& [kind, address, block, size] = violation;
  const size_t header = territory.vault != 0 ? vault_rules->header_size(territory.vault) : 0;
  const Address object = block.begin + header;
  os::Text subject;
  if (kind == Violation::kOverrun || kind == Violation::kUnderrun) {
    if (size) *size -= header;
    describe_object(territory, object, size, on_keeper, subject);
  } else if (territory.vault != 0) {
    vault_rules->describe(territory.vault, 0, on_keeper, subject.add(" of "));
  }
  // A pool has no one address for the keeper.
  os::Text place;
  header != 0 ? place.add("offset ", address - territory.range.begin) : place.add(os::Hex{address});
  os::Text line = os::Text::of("memory error: a write ");
  if (kind == Violation::kBooks) line.add("to ", place, ", in the allocator's books", subject);
  if (kind == Violation::kFreed) line.add("to ", place, ", in free memory", subject);
  if (kind == Violation::kFreed && !block.empty() && address >= object)
    line.add(", at byte ", address - object, " of a block of ", block.size() - header,
             " that is not allocated");
  if (kind == Violation::kUnderrun) line.add("before the start of ", subject);
  if (kind == Violation::kOverrun) line.add("past the end of ", subject, ", at byte ", address - object);
  if (kind == Violation::kOverrun && size) line.add(" of its ", *size);
  if (kind == Violation::kOverrun && !size) line.add(", or before the start of the next");
  os::warn(line, ". The program ends here, and the store keeps the state from before");
  on_keeper ? os::abandon_program() : process::abandon_with_backtrace();
}

void refuse_overrun(ByteRange block) {
  const std::optional<size_t> size = read_size(block, ReadInPlace());
  const Address broken =
      size ? find_broken_canary(block, *size, ReadInPlace()) : find_broken_trailer(block, ReadInPlace());
  report(commit::territory_at(block.begin), {Violation::kOverrun, broken, block, size}, false);
}

}  // namespace nv::heap
