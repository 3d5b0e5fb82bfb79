// Auditing an arena. The spans' records are the truth, and the lists and counts must follow from them.
//
// The work is in proportion to the pages that are stored, whatever numbers they hold.
#include "cli/audit/metadata.h"
#include "cli/report.h"

namespace nv::cli {

using heap::kSpanSize;
using heap::Link;
using heap::Span;
using heap::spans_for;

// Its addresses are the memory's, and it is only the records that it finds in the copy.
class Metadata::Auditor : heap::Arena {
 public:
  Auditor(Metadata& metadata, const std::string& title, std::vector<Claim> claims)
      : Arena(metadata.copy_),
        metadata_(metadata),
        title_(title),
        data_(metadata.arena_.data()),
        capacity_(data_.size() / kSpanSize),
        claims_(std::move(claims)) {}

  Audit run(size_t header_size, size_t slack) {
    const Claim root{metadata_.arena_.metadata().begin + header().root.offset, header().root.size};
    const bool has_root = header().root.offset != 0 && root.size < data_.size();
    if (has_root) claims_.push_back({root.address, root.size + header_size});
    for (Claim& claim : claims_) claim.size += slack;
    std::erase_if(claims_, [&](Claim claim) {
      return !data_.contains(claim.address) || claim.size > data_.end - claim.address;
    });
    std::ranges::sort(claims_);
    find_starts();
    uint32_t top = 0;
    for (end_ = find_end(); top < end_;) top += settle(top);
    if (std::exchange(header().top, top) != top) found("miscount the spans in use", "count them again");
    clear_strays();
    check_lists();
    if (std::exchange(header().live_blocks, audit_.blocks.size()) != audit_.blocks.size())
      found("miscount the live blocks", "count them again");
    const cli::Block* block = has_root ? block_at(audit_.blocks, root.address) : nullptr;
    if (block != nullptr && block->address == root.address && block->size >= root.size + header_size) {
      audit_.root = root;
    } else if (header().root.offset != 0) {
      header().root = {};
      found("have a root that is no live block", "forget the root");
    }
    return std::move(audit_);
  }

 private:
  using Spans = std::vector<uint32_t>;  // In order.

  void found(const std::string& damage, const char* remedy) {
    audit_.findings.push_back({"the allocator's records of " + title_ + " " + damage, remedy});
  }

  Address start_of(uint32_t index) const { return metadata_.arena_.address_of_span(index); }
  uint32_t index_of(Address address) const { return metadata_.arena_.span_at(address); }
  auto claim_from(uint32_t index) const {
    return std::ranges::lower_bound(claims_, start_of(index), {}, &Claim::address);
  }
  uint32_t claimed_from(uint32_t index) const {
    const auto claim = claim_from(index);
    return claim != claims_.end() ? index_of(claim->address) : capacity_;
  }

  bool could_start(uint32_t index) const {
    const Span& first = span(index);
    if (first.kind == Span::kSlab) return first.size_class < heap::kClassCount;
    if (first.length == 0 || first.length > capacity_ - index) return false;
    if (first.kind != Span::kFree) return first.kind == Span::kLarge;
    const Span& last = span(index + first.length - 1);
    return last.kind == Span::kFree && last.length == first.length;
  }

  void find_starts() {
    for (const Address page : metadata_.pages_) {
      const size_t offset = page - metadata_.arena_.metadata().begin;
      size_t index = records_.empty() ? 0 : records_.back() + 1;
      if (offset != 0) index = std::max(index, (offset - sizeof(Header)) / sizeof(Record));
      for (; index < capacity_ && metadata_for(index * kSpanSize) < offset + kPageSize; ++index) {
        records_.push_back(index);
        if (could_start(index)) starts_.push_back(index);
      }
    }
  }

  // Spans that were never used are handed out as zeros, so any that hold data have been used.
  uint32_t find_end() const {
    uint32_t end = header().top <= capacity_ ? header().top : 0;
    if (!starts_.empty()) end = std::max(end, starts_.back() + 1);
    if (!claims_.empty()) end = std::max(end, index_of(claims_.back().address) + 1);
    const Address written = metadata_.memory_.end_of_data(metadata_.reader_, {start_of(end), data_.end});
    return written != 0 ? index_of(written - 1) + 1 : end;
  }

  // Returns how many spans the extent that starts here has.
  uint32_t settle(uint32_t index) {
    const auto next = std::ranges::upper_bound(starts_, index);
    const uint32_t room = (next != starts_.end() ? *next : capacity_) - index;
    Span& first = span(index);
    const bool is_start = next != starts_.begin() && next[-1] == index;
    marks_.push_back(index);
    // A free extent's last record can pass for a start.
    if (is_start && first.kind == Span::kFree && first.length - 1 <= room &&
        claimed_from(index) >= index + first.length) {
      marks_.push_back(index + first.length - 1);
      free_extents_[std::bit_width(first.length)].push_back(index);
      return first.length;
    }
    if (!is_start || first.kind == Span::kFree) keep(index, room);
    if (first.kind == Span::kSlab) {
      settle_slab(index);
      return 1;
    }
    const auto claim = claim_from(index);
    const bool is_confirmed =
        claim != claims_.end() && claim->address == start_of(index) && spans_for(claim->size) == first.length;
    if (first.length > room && !is_confirmed) {
      first.length = room;
      found("have a block at " + hexadecimal(start_of(index)) + " that overlaps the next", "shorten it");
    }
    audit_.blocks.push_back({start_of(index), first.length * kSpanSize, heap::BlockState::kAnonymous});
    return first.length;
  }

  void keep(uint32_t index, uint32_t room) {
    metadata_.touch(index);
    Span& first = span(index) = {};
    bitmap(index) = {};
    const Claim claim = claimed_from(index) == index ? *claim_from(index) : Claim{};
    if (const heap::SizeClass* shape = claim.address != 0 ? claim.shape() : nullptr) {
      first.kind = Span::kSlab;
      first.size_class = heap::class_of(claim.size);
      first.taken_blocks = shape->count;
      first.length = 1;
      for (size_t i = 0; i < shape->count; ++i) flip_bit(index, i);
    } else {
      first.kind = Span::kLarge;
      first.length =
          std::min(room, claim.address == start_of(index) ? spans_for(claim.size)
                                                          : std::min(claimed_from(index + 1), end_) - index);
    }
    found("do not account for " + counted(first.length, "span") + " at " + hexadecimal(start_of(index)),
          "keep the memory allocated");
  }

  void settle_slab(uint32_t index) {
    Span& slab = span(index);
    const heap::SizeClass& shape = heap::kClasses[slab.size_class];
    for (auto claim = claim_from(index); claim != claims_.end() && index_of(claim->address) == index;
         ++claim) {
      const size_t offset = claim->address % kSpanSize;
      if (!shape.starts_block(offset) || is_taken(index, shape.index_at(offset))) continue;
      flip_bit(index, shape.index_at(offset));
      found("have the block at " + hexadecimal(claim->address) + " as free, but a name points to it",
            "keep it allocated");
    }
    uint16_t count = 0;
    bool has_strays = false;
    for (size_t i = 0; i < heap::kMostBlocks; ++i) {
      if (!is_taken(index, i)) continue;
      if (i >= shape.count) {
        flip_bit(index, i);
        has_strays = true;
      } else {
        ++count;
        audit_.blocks.push_back(
            {shape.block_in(start_of(index), i), shape.size, heap::BlockState::kAnonymous});
      }
    }
    if (count < shape.count) open_slabs_[slab.size_class].push_back(index);
    if (!has_strays && slab.taken_blocks == count && slab.length == 1) return;
    slab.taken_blocks = count;
    slab.length = 1;
    found("miscount the slab at " + hexadecimal(start_of(index)), "count its blocks again");
  }

  // The allocator trusts its neighbours' kinds, and that a span which becomes a slab has no live blocks.
  void clear_strays() {
    size_t strays = 0;
    for (const uint32_t index : records_) {
      Span& record = span(index);
      const Span::Kind kind = std::ranges::binary_search(marks_, index) ? record.kind : Span::kUnmarked;
      if (kind == Span::kSlab ||
          (kind == record.kind && record.taken_blocks == 0 && bitmap(index) == heap::Bitmap{}))
        continue;
      record.kind = kind;
      record.taken_blocks = 0;
      bitmap(index) = {};
      ++strays;
    }
    if (strays != 0) found("have stray marks in " + counted(strays, "record"), "clear them");
  }

  // A cycle ends it, since the span that is met again has another before it.
  bool lists(Link list, const Spans& members) const {
    size_t count = 0;
    for (Link before = 0; list != 0; before = std::exchange(list, span(list - 1).next), ++count) {
      if (!std::ranges::binary_search(members, list - 1) || span(list - 1).previous != before) return false;
    }
    return count == members.size();
  }

  void check_lists() {
    const auto check = [&](auto& heads, const auto& members, const std::string& what) {
      bool are_right = true;
      for (size_t i = 0; i < heads.size(); ++i) {
        if (lists(heads[i], members[i])) continue;
        are_right = false;
        heads[i] = 0;
        for (const uint32_t index : members[i]) {
          metadata_.touch(index);
          link(heads[i], index);
        }
      }
      if (!are_right) found("have a wrong list of " + what, "make it anew");
    };
    check(header().open_slabs, open_slabs_, "slabs with room");
    check(header().free_extents, free_extents_, "free extents");
  }

  Metadata& metadata_;
  const std::string& title_;
  const ByteRange data_;
  const uint32_t capacity_;
  std::vector<Claim> claims_;
  uint32_t end_ = 0;
  Spans records_;  // Those that may be other than zeros.
  Spans starts_;   // Those that could be the first of an extent.
  Spans marks_;    // Those that should have a kind.
  std::array<Spans, heap::kClassCount> open_slabs_;
  std::array<Spans, std::tuple_size_v<heap::Bins>> free_extents_;
  Audit audit_;
};

Metadata::Audit Metadata::audit(const std::string& title, std::vector<Claim> claims, size_t header_size,
                                size_t slack) {
  return Auditor(*this, title, std::move(claims)).run(header_size, slack);
}

}  // namespace nv::cli
