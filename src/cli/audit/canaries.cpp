#include "cli/audit/census.h"

#include "cli/report.h"
#include "heap/canary.h"

namespace nv::cli {
namespace {

// If its size is lost, the object comes to fill its block.
void audit_block(Reader& reader, const Holdings& holder, const Block& block, Census& census) {
  const auto read = [&](Address word) { return holder.memory.read<uint64_t>(reader, word); };
  const ByteRange range = block.range();
  const std::optional<size_t> size = heap::read_size(range, read);
  const Address broken =
      size ? heap::find_broken_canary(range, *size, read) : heap::find_broken_trailer(range, read);
  if (broken == 0) return;
  const auto write = [&](Address word, uint64_t value) {
    census.edits.push_back(Edit::of(holder.memory.stored_at(word), value));
  };
  const Address last = range.end - heap::kTrailerSize;
  // A block that a repair has kept may end where nothing was ever written.
  if (holder.memory.stored_at(last) == 0)
    return census.notes.push_back("the block at " + hexadecimal(block.address) + holder.where() +
                                  " has no canary, and cannot be freed");
  census.findings.push_back({"a write has overrun an object, at " + holder.describe(broken),
                             "accept the bytes, and mend the canary"});
  if (!size) write(last, heap::canary_word(last));
  if (!size && holder.header_size != 0) write(block.address, last - block.address - holder.header_size);
  if (!size) return;
  heap::for_each_canary_word(range, *size, [&](Address word, uint64_t mask) {
    if (holder.memory.stored_at(word) != 0)
      write(word, (read(word) & ~mask) | (heap::canary_word(word) & mask));
  });
}

void audit_freed(Reader& reader, Address start, const heap::SizeClass& shape, Census& census) {
  std::vector<heap::Mark> marks(shape.count);
  std::vector<char> bytes(shape.size);
  reader.read(start, marks.data(), marks.size());
  for (size_t i = 0; i < marks.size(); ++i) {
    const Address block = shape.block_in(start, i);
    if (!marks[i].is_valid(store::kNoOwner) || !marks[i].is_free() || !marks[i].is_guarded() ||
        census.block_at(block) != nullptr)
      continue;
    reader.read(block, bytes.data(), bytes.size());
    if (std::ranges::count(bytes, 0) != std::ssize(bytes))
      census.found("the free block at " + hexadecimal(block) + " has been written to", "accept the bytes",
                   Edit::of(start + i, heap::Mark{}));
  }
}

}  // namespace

void audit_canaries(const store::Snapshot& snapshot, Census& census) {
  Reader reader(snapshot);
  for (const std::vector<Block>* blocks : {&census.blocks, &census.catalogue}) {
    for (const Block& block : *blocks) {
      if (block.is_guarded) audit_block(reader, census, block, census);
    }
  }
  for (const auto& [id, segment] : census.segments) {
    for (const Block& block : segment.blocks) audit_block(reader, segment, block, census);
  }
  Reader records(snapshot);
  for_each_data(snapshot, used_part(snapshot, store::kSpanArea), [&](ByteRange range) {
    for (Address place = range.begin; place < range.end; place += sizeof(heap::SpanRecord)) {
      const auto record = records.read<heap::SpanRecord>(place);
      const auto span = static_cast<heap::SpanIndex>((place - heap::address_of_record(0)) / sizeof record);
      if (record.kind == heap::SpanKind::kSlab && record.is_plausible_at(span, snapshot.last_owner()))
        audit_freed(reader, heap::address_of_span(span), heap::kClasses[record.size_class], census);
    }
    return true;
  });
}

}  // namespace nv::cli
