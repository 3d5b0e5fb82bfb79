#include "cli/audit/name_editor.h"

namespace nv::cli {

using heap::BlockState;
using heap::NameRecord;
using heap::SpanKind;
using heap::SpanRecord;

NameEditor::NameEditor(Reader& reader, Census& census)
    : reader_(reader),
      census_(census),
      next_span_(
          heap::span_of(align_up(used_part(reader.snapshot(), store::kHeapArea).end, heap::kSpanSize))),
      next_record_(used_part(reader.snapshot(), store::kNameArea).end) {
  // A block or a slab that was never written lies beyond the image.
  for (Address place = heap::address_of_record(0); place < used_part(reader.snapshot(), store::kSpanArea).end;
       place += sizeof(SpanRecord)) {
    const auto record = reader.read<SpanRecord>(place);
    const auto span = static_cast<heap::SpanIndex>((place - heap::address_of_record(0)) / sizeof record);
    if (record.kind != SpanKind::kFree) next_span_ = std::max(next_span_, span + record.spans());
  }
}

void NameEditor::remove(const NamedObject& name) {
  census_.edits.push_back(Edit::of(name.record, NameRecord{}));
  free_records_.push_back(name.record);
  for (const Address address : {name.address, reader_.read<NameRecord>(name.record).long_text()}) {
    const Block* block = block_at(census_.catalogue, address);
    if (block == nullptr) continue;
    census_.edits.push_back(edit_state(*block, BlockState::kFree));
    if (!block->is_large()) free_blocks_[heap::class_of(block->size)].push_back(address);
  }
}

Address NameEditor::take_spans(SpanRecord record) {
  has_lacked_room_ |= heap::address_of_span(next_span_ + record.spans()) > heap::kHeapRange.end;
  if (has_lacked_room_) return heap::kHeapRange.begin;
  census_.edits.push_back(Edit::of(heap::address_of_record(next_span_), record));
  return heap::address_of_span(std::exchange(next_span_, next_span_ + record.spans()));
}

Address NameEditor::allocate(const std::string& contents, BlockState state) {
  Block block{0, heap::spans_for(contents.size()) * heap::kSpanSize, state};
  if (const size_t size_class = heap::class_for(contents.size(), 16); size_class == heap::kNoClass) {
    block.address = take_spans({SpanKind::kLarge, 0, {}, 0, heap::spans_for(contents.size())});
  } else {
    const heap::SizeClass& shape = heap::kClasses[size_class];
    std::vector<Address>& free = free_blocks_[size_class];
    if (free.empty()) {
      const Address slab = take_spans({SpanKind::kSlab, static_cast<uint8_t>(size_class), {}, 0, 0});
      for (size_t index = shape.count; index-- > 0;) free.push_back(shape.block_in(slab, index));
    }
    block = {free.back(), shape.size, state};
    free.pop_back();
  }
  census_.edits.push_back(edit_state(block, state));
  for (size_t done = 0, size = 0; done < contents.size(); done += size) {
    size = kPageSize - (block.address + done) % kPageSize;
    census_.edits.push_back({block.address + done, contents.substr(done, size)});
  }
  return block.address;
}

Address NameEditor::add(const std::string& name, const std::string& contents) {
  NameRecord record{
      allocate(contents, BlockState::kNamed), contents.size(), 0, static_cast<uint16_t>(name.size()), {}};
  if (name.size() <= NameRecord::kInline) {
    std::ranges::copy(name, &record.text[0]);
  } else {
    const Address text = allocate(name, BlockState::kNameText);
    std::memcpy(record.text, &text, sizeof text);
  }
  if (free_records_.empty())
    free_records_.push_back(std::exchange(next_record_, next_record_ + sizeof record));
  has_lacked_room_ |= !heap::kNameRange.contains(free_records_.back());
  census_.edits.push_back(Edit::of(free_records_.back(), record));
  free_records_.pop_back();
  return record.object;
}

}  // namespace nv::cli
