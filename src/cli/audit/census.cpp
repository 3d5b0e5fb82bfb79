#include "cli/audit/census.h"

#include <unordered_set>

#include "cli/audit/segments.h"
#include "cli/report.h"
#include "heap/canary.h"

namespace nv::cli {
namespace {

using heap::BlockState;
using heap::Mark;
using heap::NameRecord;
using heap::SpanIndex;
using heap::SpanKind;
using heap::SpanRecord;

// Where two records disagree, it believes the one that keeps data.
class Auditor {
 public:
  Auditor(const store::Snapshot& snapshot, Census& census)
      : snapshot_(snapshot), reader_(snapshot), census_(census) {}

  bool run(store::Error& error) {
    read_names();
    read_spans();
    for (SpanIndex span = 0; span < spans_.size(); span += spans_[span].spans()) {
      mend_span(span);
      list_blocks(span);
    }
    match_names();
    audit_segments(reader_, census_);
    return reader_.is_sound(error);
  }

 private:
  struct Name {
    Address place;
    NameRecord record;
  };

  template <class Record, class Visit>
  void for_each_record(size_t area, Visit visit) {
    for_each_data(snapshot_, used_part(snapshot_, area), [&](ByteRange range) {
      std::vector<Record> records(range.size() / sizeof(Record));
      reader_.read(range.begin, records.data(), range.size());
      for (size_t i = 0; i < records.size(); ++i) visit(range.begin + i * sizeof(Record), records[i]);
      return true;
    });
  }

  void read_names() {
    for_each_record<NameRecord>(store::kNameArea, [&](Address place, const NameRecord& record) {
      if (record.object == 0) return;
      if (!record.is_plausible())
        return census_.found("the name's record at " + hexadecimal(place) + " is invalid", "remove it",
                             Edit::of(place, NameRecord{}));
      names_.push_back({place, record});
      claims_.push_back({record.object, record.size});
      if (record.long_text() != 0) claims_.push_back({record.long_text(), record.length});
    });
    std::ranges::sort(claims_);
  }

  void read_spans() {
    size_t count = align_up(snapshot_.area_sizes()[store::kHeapArea], heap::kSpanSize) / heap::kSpanSize;
    if (!claims_.empty()) count = std::max<size_t>(count, heap::span_of(claims_.back().address) + 1);
    spans_.resize(count);
    for_each_record<SpanRecord>(store::kSpanArea, [&](Address place, const SpanRecord& record) {
      const size_t span = (place - heap::address_of_record(0)) / sizeof record;
      if (record.kind == SpanKind::kFree) return;
      spans_.resize(std::max(spans_.size(), span + 1));
      spans_[span] = record;
    });
  }

  // How many spans there are from this one to the next that is in use, up to `most`.
  uint32_t room_at(SpanIndex span, size_t most) const {
    for (size_t next = span + 1; next < std::min(span + most, spans_.size()); ++next) {
      if (spans_[next].kind != SpanKind::kFree) return next - span;
    }
    return most;
  }

  // The block is larger than its object if it is guarded, and then its last word says so.
  Claim with_canary(Claim claim) {
    const auto read = [&](Address word) { return reader_.read<uint64_t>(word); };
    for (size_t each = heap::class_for(claim.size, 1), tries = 0; each < heap::kClassCount && tries < 4;
         ++each, ++tries) {
      const Claim block{claim.address, heap::kClasses[each].size};
      if (block.shape() != nullptr &&
          heap::read_size(ByteRange::sized(block.address, block.size), read) >= claim.size)
        return block;
    }
    return claim;
  }

  void mend_span(SpanIndex span) {
    SpanRecord& record = spans_[span];
    const Address start = heap::address_of_span(span);
    const auto claim = std::ranges::lower_bound(claims_, start, {}, &Claim::address);
    const bool claimed = claim != claims_.end() && heap::span_of(claim->address) == span;
    const bool plausible = record.is_plausible_at(span, last_owner_);
    const uint32_t room = plausible ? room_at(span, record.spans()) : 0;
    if (plausible && room == record.spans() && !(claimed && record.kind == SpanKind::kFree)) return;
    const std::string subject = "the record of the span at " + hexadecimal(start);
    if (plausible && record.kind == SpanKind::kLarge) {
      record.length = room;
      return census_.found(subject + " overlaps the next block", "shorten it",
                           Edit::of(heap::address_of_record(span), record));
    }
    const heap::SizeClass* shape = claimed ? with_canary(*claim).shape() : nullptr;
    const bool is_whole = claimed && claim->address == start;
    if (plausible && shape == nullptr && !is_whole) return;
    const size_t wanted = is_whole ? heap::spans_for(claim->size) : spans_.size() - span;
    record = shape != nullptr
                 ? SpanRecord{SpanKind::kSlab, static_cast<uint8_t>(heap::class_of(shape->size)), {}, 0, 0}
                 : SpanRecord{SpanKind::kLarge, 0, Mark::of(BlockState::kAnonymous, false), 0,
                              room_at(span, std::max<size_t>(wanted, 1))};
    census_.found(subject + (plausible ? " is free, but a name points there" : " is invalid"),
                  "keep the span allocated", Edit::of(heap::address_of_record(span), record));
  }

  void list_blocks(SpanIndex span) {
    const SpanRecord record = spans_[span];
    const Address start = heap::address_of_span(span);
    if (record.kind == SpanKind::kLarge)
      census_.blocks.push_back(
          {start, record.length * heap::kSpanSize, record.mark.state(), record.mark.is_guarded()});
    if (record.kind != SpanKind::kSlab) return;
    const heap::SizeClass& shape = heap::kClasses[record.size_class];
    std::vector<Mark> marks(shape.count);
    reader_.read(start, marks.data(), marks.size());
    auto claim = std::ranges::lower_bound(claims_, start, {}, &Claim::address);
    for (size_t i = 0; i < marks.size(); ++i) {
      Block block{shape.block_in(start, i), shape.size, marks[i].state(),
                  marks[i].is_valid(last_owner_) && !marks[i].is_free() && marks[i].is_guarded()};
      while (claim != claims_.end() && claim->address < block.address) ++claim;
      const bool claimed = claim != claims_.end() && claim->address == block.address;
      if (marks[i].is_valid(last_owner_) && marks[i].is_free() && !claimed) continue;
      if (!marks[i].is_valid(last_owner_) || marks[i].is_free())
        set_state(
            block, BlockState::kAnonymous,
            marks[i].is_valid(last_owner_) ? "is free, but a name points to it" : "has an invalid state",
            "keep it allocated");
      census_.blocks.push_back(block);
    }
  }

  void set_state(Block& block, BlockState state, const std::string& damage, const char* remedy) {
    census_.found("the block at " + hexadecimal(block.address) + " " + damage, remedy,
                  edit_state(block, state));
    block.state = state;
  }

  // A block that starts there, is large enough, and is not yet another name's.
  std::optional<size_t> find_unowned(Address address, size_t size) const {
    const Block* block = census_.block_at(address);
    if (block == nullptr || block->address != address || block->size < size) return std::nullopt;
    const size_t index = block - census_.blocks.data();
    return owners_[index] == BlockState::kFree ? std::optional(index) : std::nullopt;
  }

  void match_names() {
    owners_.resize(census_.blocks.size());
    std::unordered_set<std::string> known(names_.size());
    for (const auto& [place, record] : names_) {
      const Address text = record.long_text();
      std::string name(record.text, text == 0 ? record.length : 0);
      name.resize(record.length);
      if (text != 0) reader_.read(text, name.data(), name.size());
      const auto object = find_unowned(record.object, record.size);
      const auto holder =
          text == 0 || text == record.object ? std::nullopt : find_unowned(text, record.length);
      const bool fits = object && (text == 0 || holder);
      if (!fits || !known.insert(name).second) {
        census_.found(
            "the name " + cli::quoted(name) +
                (fits ? " is there twice" : " has no block of its own at " + hexadecimal(record.object)),
            "remove the name", Edit::of(place, NameRecord{}));
        continue;
      }
      owners_[*object] = BlockState::kNamed;
      if (holder) owners_[*holder] = BlockState::kNameText;
      census_.objects.push_back({name, record.size, record.version, record.object, place});
    }
    std::ranges::sort(census_.objects, {}, &NamedObject::address);
    for (size_t i = 0; i < owners_.size(); ++i) {
      const BlockState right = owners_[i] == BlockState::kFree ? BlockState::kAnonymous : owners_[i];
      if (census_.blocks[i].state == right) continue;
      set_state(census_.blocks[i], right,
                right == BlockState::kAnonymous ? "is marked as a name's, but is not"
                                                : "is a name's, but is not marked so",
                "correct the mark");
    }
  }

  const store::Snapshot& snapshot_;
  const store::Owner last_owner_ = snapshot_.last_owner();
  Reader reader_;
  Census& census_;
  std::vector<Name> names_;
  std::vector<Claim> claims_;
  std::vector<SpanRecord> spans_;
  std::vector<BlockState> owners_;  // For each block, what a name needs it to be.
};

}  // namespace

const Block* block_at(const std::vector<Block>& blocks, Address address) {
  const auto after = std::ranges::upper_bound(blocks, address, {}, &Block::address);
  return after != blocks.begin() && after[-1].range().contains(address) ? &after[-1] : nullptr;
}

const heap::SizeClass* Claim::shape() const {
  if (size > heap::kLargestSmall) return nullptr;
  const heap::SizeClass& shape = heap::kClasses[heap::class_of(size)];
  return shape.starts_block(address % heap::kSpanSize) ? &shape : nullptr;
}

// An object fills its block, unless that holds a nested arena.
std::string Holdings::describe(Address address) const {
  const Block* block = block_at(address);
  if (block == nullptr) return hexadecimal(address) + where();
  const Address start = block->address + header_size;
  const auto after = std::ranges::upper_bound(objects, address, {}, &NamedObject::address);
  const NamedObject* object = after != objects.begin() ? &after[-1] : nullptr;
  const bool named =
      object != nullptr && (object->address == start || address - object->address < object->size);
  return "byte " + std::to_string(address - (named ? object->address : block->address)) + " of " +
         (named ? cli::quoted(object->name) : "the block at " + hexadecimal(block->address)) + where();
}

void Census::found(std::string damage, std::string remedy, Edit edit) {
  findings.push_back({std::move(damage), std::move(remedy)});
  edits.push_back(std::move(edit));
}

bool take_census(const store::Snapshot& snapshot, Census& census, store::Error& error) {
  census = {};
  return Auditor(snapshot, census).run(error);
}

bool is_understood(const store::Snapshot& snapshot, const Census& census, store::Error& error) {
  return !census.needs_other_build || error.set(ENOTSUP, "the store ", snapshot.directory().path(),
                                                " has the data of a feature that this build lacks");
}

bool take_sound_census(const store::Snapshot& snapshot, Census& census, store::Error& error) {
  return take_census(snapshot, census, error) && is_understood(snapshot, census, error) &&
         (census.findings.empty() ||
          error.set(EIO, "the store ", snapshot.directory().path(),
                    " is damaged: ", census.findings[0].damage, ". See nvthreads check"));
}

Edit edit_state(const Block& block, BlockState state) {
  const Address record = heap::address_of_record(heap::span_of(block.address));
  const Mark mark = Mark::of(state, block.is_guarded && state != BlockState::kFree);
  if (block.is_large())
    return state == BlockState::kFree ? Edit::of(record, SpanRecord{})
                                      : Edit::of(record + offsetof(SpanRecord, mark), mark);
  return Edit::of(heap::kClasses[heap::class_of(block.size)].mark_of(block.address), mark);
}

}  // namespace nv::cli
