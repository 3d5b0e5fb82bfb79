#include "cli/audit/reachability.h"

#include <queue>
#include <unordered_set>

#include "cli/extension.h"

namespace nv::cli {
namespace {

// Programs keep tags in a pointer's top bits.
constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;

// Where the kernel puts a program with its malloc heap; and libraries, mappings and stacks.
constexpr ByteRange kVolatileZones[] = {{0x5555'5555'4000, 0x6600'0000'0000},
                                        {0x7000'0000'0000, 0x7fff'ffff'f000}};

constexpr Dangling::Kind kFreed{"freed", " points to freed memory at "};
constexpr Dangling::Kind kVolatile{"volatile", " points to volatile memory at "};

class Marker {
 public:
  Marker(const store::Snapshot& snapshot, const Census& census, Reachability& result)
      : result_(result), reader_(snapshot) {
    add(census);
    for (const auto& [id, segment] : census.segments) {
      Ledger& ledger = add(segment);
      if (segment.memory.base == 0) continue;
      addressed_.push_back(&ledger);
      const ByteRange data = segment.arena.data();
      addresses_ = {addresses_.empty() ? data.begin : std::min(addresses_.begin, data.begin),
                    std::max(addresses_.end, data.end)};
    }
    for (Extension* extension : extensions()) {
      if (auto tracer = extension->make_tracer(reader_, census)) tracers_.push_back(std::move(tracer));
      for (const NamedObject& object : census.objects) {
        const Block* block = extension->holds_no_pointers(object) ? census.block_at(object.address) : nullptr;
        if (block != nullptr) heaps_ledger().marked[block - census.blocks.data()] = true;
      }
    }
  }

  bool run(store::Error& error) {
    for (auto& [id, ledger] : ledgers_) {
      for (const Block& block : ledger.holder.blocks) {
        if (block.state == heap::BlockState::kNamed) mark(ledger, &block);
      }
    }
    while (!waiting_.empty()) {
      const auto [ledger, block] = waiting_.top();
      waiting_.pop();
      scan(ledger->holder, *block);
    }
    for (const auto& [id, ledger] : ledgers_) {
      for (size_t i = 0; i < ledger.marked.size(); ++i) {
        if (!ledger.marked[i] && ledger.holder.blocks[i].state == heap::BlockState::kAnonymous)
          result_.unreachable.push_back({ledger.holder.blocks[i], &ledger.holder});
      }
    }
    std::ranges::sort(result_.dangling, {}, [](const Dangling& pointer) {
      return std::pair(pointer.holder->memory.segment, pointer.place);
    });
    return reader_.is_sound(error);
  }

 private:
  struct Ledger {
    const Holdings& holder;
    std::vector<bool> marked;  // For each block.
  };

  Ledger& heaps_ledger() { return ledgers_.begin()->second; }

  Ledger& add(const Holdings& holder) {
    return ledgers_.emplace(holder.memory.segment, Ledger{holder, std::vector<bool>(holder.blocks.size())})
        .first->second;
  }

  bool mark(Ledger& ledger, const Block* block) {
    if (block != nullptr && !ledger.marked[block - ledger.holder.blocks.data()]) {
      ledger.marked[block - ledger.holder.blocks.data()] = true;
      waiting_.emplace(&ledger, block);
    }
    return block != nullptr;
  }

  // A pointer does not say which segment it belongs to, even by where it lies: one may index the others.
  bool follow_pointer(Address address) {
    if (heap::kHeapRange.contains(address))
      return mark(heaps_ledger(), heaps_ledger().holder.block_at(address));
    if (!addresses_.contains(address)) return false;
    if (followed_.contains(address)) return true;
    bool is_live = false;
    for (Ledger* each : addressed_) is_live |= mark(*each, each->holder.block_at(address));
    if (is_live && addressed_.size() > 1) followed_.insert(address);
    return is_live;
  }

  // Returns how the word dangles, if it is a reference of some feature's that does.
  const Dangling::Kind* follow_reference(uint64_t word) {
    const Dangling::Kind* kind = nullptr;
    for (const auto& tracer : tracers_) {
      const auto [holder, block, dangles] = tracer->follow(word);
      if (holder != nullptr) mark(ledgers_.at(holder->memory.segment), block);
      if (dangles != nullptr) kind = dangles;
    }
    return kind;
  }

  // Of a word that leads to no block. Text that ends in two zero bytes can look like an address.
  const Dangling::Kind* judge_address(uint64_t word) const {
    if (heap::kHeapRange.contains(word)) return &kFreed;
    bool is_text = true;
    for (int shift = 0; shift < 48; shift += 8) is_text &= (word >> shift & 0xff) - ' ' < 95;
    if (is_text) return nullptr;
    if (addresses_.contains(word)) return &kFreed;
    for (const auto& tracer : tracers_) {
      if (const Dangling::Kind* kind = tracer->judge_address(word)) return kind;
    }
    if (std::ranges::any_of(kVolatileZones, [&](ByteRange zone) { return zone.contains(word); }))
      return &kVolatile;
    return nullptr;
  }

  void scan(const Holdings& holder, const Block& block) {
    const size_t known = result_.dangling.size();
    targets_.assign(1, block.address);
    if (block.is_large()) {
      // Each piece takes in the ends of its neighbours, for a pointer that lies across the boundary.
      holder.memory.for_each_data(reader_, block.range(), [&](ByteRange range) {
        scan(holder, ByteRange{range.begin - 7, range.end + 7} & block.range());
      });
    } else {
      scan(holder, block.range());
    }
    // As in a vector, a pointer may be just past the end of a block that a pointer beside it points into.
    std::ranges::sort(targets_);
    const auto marks_an_end = [&](const Dangling& pointer) {
      const auto ends_in = [&](const Ledger* ledger) {
        const Block* before = ledger->holder.block_at(pointer.target - 1);
        if (before == nullptr) return false;
        const auto target = std::ranges::lower_bound(targets_, before->address);
        return target != targets_.end() && *target < pointer.target;
      };
      return pointer.kind == &kFreed &&
             (ends_in(&heaps_ledger()) || std::ranges::any_of(addressed_, ends_in));
    };
    result_.dangling.erase(
        std::remove_if(result_.dangling.begin() + known, result_.dangling.end(), marks_an_end),
        result_.dangling.end());
  }

  // Packed structures have pointers at any offset. Only aligned words are taken for dangling ones.
  void scan(const Holdings& holder, ByteRange range) {
    bytes_.resize(range.size());
    holder.memory.read(reader_, range.begin, bytes_.data(), bytes_.size());
    for (size_t offset = 0; offset + sizeof(Address) <= bytes_.size(); ++offset) {
      // The last bytes of a stretch of zeros may still begin a pointer.
      if (offset % 512 == 0 && offset + 512 <= bytes_.size() && os::is_zero(&bytes_[offset], 512))
        offset += 512 - sizeof(Address);
      uint64_t word = 0;
      std::memcpy(&word, &bytes_[offset], sizeof word);
      const Dangling::Kind* stale = follow_reference(word);
      if (follow_pointer(word & kAddressBits)) {
        targets_.push_back(word & kAddressBits);
      } else if ((range.begin + offset) % sizeof word == 0) {
        if (const auto* kind = stale != nullptr ? stale : judge_address(word))
          result_.dangling.push_back({&holder, range.begin + offset, word, kind});
      }
    }
  }

  using Waiting = std::pair<Ledger*, const Block*>;

  Reachability& result_;
  Reader reader_;
  std::map<store::SegmentId, Ledger> ledgers_;
  std::vector<Ledger*> addressed_;  // The segments into which pointers lead, and where those can lie.
  ByteRange addresses_;
  std::vector<std::unique_ptr<Tracer>> tracers_;
  std::unordered_set<Address> followed_;  // So that each address is looked up in all of those only once.
  // Lowest first, so that blocks of one page tend to be read together.
  std::priority_queue<Waiting, std::vector<Waiting>, std::greater<>> waiting_;
  std::vector<Address> targets_;
  std::vector<std::byte> bytes_;
};

}  // namespace

bool find_unreachable(const store::Snapshot& snapshot, const Census& census, Reachability& result,
                      store::Error& error) {
  result = {};
  return Marker(snapshot, census, result).run(error);
}

}  // namespace nv::cli
