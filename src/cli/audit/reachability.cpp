#include "cli/audit/reachability.h"

#include <queue>
#include <unordered_set>

#include "commit/segments/segments.h"
#include "features/files/stored/record.h"

namespace nv::cli {
namespace {

// Programs keep tags in a pointer's top bits.
constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;

// Where the kernel puts a program with its malloc heap; and libraries, mappings and stacks.
constexpr ByteRange kVolatileZones[] = {{0x5555'5555'4000, 0x6600'0000'0000},
                                        {0x7000'0000'0000, 0x7fff'ffff'f000}};

class Marker {
 public:
  Marker(const store::Snapshot& snapshot, const Census& census, Reachability& result)
      : result_(result), reader_(snapshot) {
    ledgers_.reserve(1 + census.segments.size());
    add(census);
    pass_over_files(census);
    for (const auto& [id, segment] : census.segments) {
      Ledger& ledger = add(segment);
      if (!segment.is_pool()) {
        spaces_.push_back(&ledger);
        continue;
      }
      pools_.resize(id + 1);
      pools_[id] = &ledger;
      for (const Block& block : segment.blocks) ledger.ids.push_back(read_id(reader_, segment, block));
      const size_t chunks = segment.memory.extents.empty() ? 0 : segment.memory.extents.rbegin()->first + 1;
      ledger.written = {segment.arena.data().begin,
                        std::max(segment.arena.data().begin, chunks * store::kExtentSize)};
    }
  }

  bool run(store::Error& error) {
    for (Ledger& ledger : ledgers_) {
      for (const Block& block : ledger.holder.blocks) {
        if (block.state == heap::BlockState::kNamed) mark(ledger, &block);
      }
    }
    while (!waiting_.empty()) {
      const auto [ledger, block] = waiting_.top();
      waiting_.pop();
      scan(ledger->holder, *block);
    }
    for (const Ledger& ledger : ledgers_) {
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
    std::vector<bool> marked;   // For each block.
    std::vector<uint64_t> ids;  // The same, in a pool.
    ByteRange written;          // Where a pool can have had objects.
  };

  Ledger& add(const Holdings& holder) {
    return ledgers_.emplace_back(Ledger{holder, std::vector<bool>(holder.blocks.size()), {}, {}});
  }

  // A file's bytes are no pointers.
  void pass_over_files(const Census& census) {
    for (const NamedObject& object : census.objects) {
      const Block* block =
          files::is_file_object(object.name, object.version) ? census.block_at(object.address) : nullptr;
      if (block != nullptr) ledgers_[0].marked[block - census.blocks.data()] = true;
    }
  }

  bool mark(Ledger& ledger, const Block* block) {
    if (block != nullptr && !ledger.marked[block - ledger.holder.blocks.data()]) {
      ledger.marked[block - ledger.holder.blocks.data()] = true;
      waiting_.emplace(&ledger, block);
    }
    return block != nullptr;
  }

  // A pointer does not say which space it belongs to, even by where it lies: one space may index the others.
  bool follow_pointer(Address address) {
    if (heap::kHeapRange.contains(address)) return mark(ledgers_[0], ledgers_[0].holder.block_at(address));
    if (!spaces::kWindow.contains(address)) return false;
    if (followed_.contains(address)) return true;
    bool is_live = false;
    for (Ledger* space : spaces_) is_live |= mark(*space, space->holder.block_at(address));
    if (is_live && spaces_.size() > 1) followed_.insert(address);
    return is_live;
  }

  // Returns whether it is a stale id. A block whose header is damaged answers to any generation.
  bool follow_id(spaces::ObjectId id) {
    Ledger* pool = id.pool() < pools_.size() && id.generation() != 0 ? pools_[id.pool()] : nullptr;
    if (pool == nullptr) return false;
    const Address header = id.offset() - sizeof(spaces::ObjectHeader);
    const Block* block = pool->holder.block_at(header);
    if (block == nullptr) return pool->written.contains(header);
    const uint64_t current = pool->ids[block - pool->holder.blocks.data()];
    if (current != 0 && current != id.bits && block->address == header) return true;
    return mark(*pool, block), false;
  }

  // Of a word that leads to no block. Text that ends in two zero bytes can look like an address.
  std::optional<Dangling::Kind> judge_address(uint64_t word) const {
    if (heap::kHeapRange.contains(word)) return Dangling::kFreed;
    bool is_text = true;
    for (int shift = 0; shift < 48; shift += 8) is_text &= (word >> shift & 0xff) - ' ' < 95;
    if (is_text) return std::nullopt;
    if (!spaces_.empty() && spaces::kSpaceArena.data().contains(word)) return Dangling::kFreed;
    if (!pools_.empty() && commit::kAttachZone.contains(word)) return Dangling::kAttached;
    if (std::ranges::any_of(kVolatileZones, [&](ByteRange zone) { return zone.contains(word); }))
      return Dangling::kVolatile;
    return std::nullopt;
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
      return pointer.kind == Dangling::kFreed &&
             (ends_in(ledgers_.data()) || std::ranges::any_of(spaces_, ends_in));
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
      const bool is_stale = follow_id({word});
      if (follow_pointer(word & kAddressBits)) {
        targets_.push_back(word & kAddressBits);
      } else if ((range.begin + offset) % sizeof word == 0) {
        if (const auto kind = is_stale ? Dangling::kStale : judge_address(word))
          result_.dangling.push_back({&holder, range.begin + offset, word, *kind});
      }
    }
  }

  using Waiting = std::pair<Ledger*, const Block*>;

  Reachability& result_;
  Reader reader_;
  std::vector<Ledger> ledgers_;  // The heap's is first.
  std::vector<Ledger*> spaces_;
  std::vector<Ledger*> pools_;            // By number.
  std::unordered_set<Address> followed_;  // So that each address is looked up in all the spaces only once.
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
