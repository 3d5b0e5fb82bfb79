#include "tool/reachability.h"

#include <queue>

namespace nv::tool {
namespace {

// Programs keep tags in a pointer's top bits.
constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 1;

// Where the kernel puts a program with its malloc heap; and libraries, mappings and stacks.
constexpr ByteRange kVolatileZones[] = {{0x5555'5555'4000, 0x6600'0000'0000},
                                        {0x7000'0000'0000, 0x7fff'ffff'f000}};

// Text that ends in two zero bytes can look like such an address.
bool looks_volatile(uint64_t word) {
  bool is_text = true;
  for (int shift = 0; shift < 48; shift += 8) is_text &= (word >> shift & 0xff) - ' ' < 95;
  return !is_text && std::ranges::any_of(kVolatileZones, [&](ByteRange zone) { return zone.contains(word); });
}

class Marker {
 public:
  Marker(const store::Snapshot& snapshot, const Census& census, Reachability& result)
      : snapshot_(snapshot),
        census_(census),
        result_(result),
        reader_(snapshot),
        marked_(census.blocks.size()) {}

  bool run(store::Error& error) {
    for (const NamedObject& object : census_.objects) mark(object.address);
    while (!waiting_.empty()) {
      const Block& block = *waiting_.top();
      waiting_.pop();
      scan(block);
    }
    for (size_t i = 0; i < marked_.size(); ++i) {
      if (!marked_[i] && census_.blocks[i].state == heap::BlockState::kAnonymous)
        result_.unreachable.push_back(census_.blocks[i]);
    }
    std::ranges::sort(result_.dangling, {}, &Dangling::place);
    return reader_.is_sound(error);
  }

 private:
  const Block* mark(Address address) {
    const Block* block = census_.block_at(address);
    if (block != nullptr && !marked_[block - census_.blocks.data()]) {
      marked_[block - census_.blocks.data()] = true;
      waiting_.push(block);
    }
    return block;
  }

  void scan(const Block& block) {
    const size_t known = result_.dangling.size();
    targets_.clear();
    if (block.is_large()) {
      // Each piece takes in the ends of its neighbours, for a pointer that lies across the boundary.
      for_each_data(snapshot_, block.range(), [&](ByteRange range) {
        return scan(ByteRange{range.begin - 7, range.end + 7} & block.range()), true;
      });
    } else {
      scan(block.range());
    }
    // As in a vector, a pointer may be just past the end of a block that a pointer beside it points into.
    std::ranges::sort(targets_);
    const auto marks_an_end = [&](const Dangling& pointer) {
      const Block* before = census_.block_at(pointer.target - 1);
      return before != nullptr && (before == &block || std::ranges::binary_search(targets_, before));
    };
    result_.dangling.erase(
        std::remove_if(result_.dangling.begin() + known, result_.dangling.end(), marks_an_end),
        result_.dangling.end());
  }

  // Packed structures have pointers at any offset. Only aligned words are taken for dangling ones.
  void scan(ByteRange range) {
    bytes_.resize(range.size());
    reader_.read(range.begin, bytes_.data(), bytes_.size());
    for (size_t offset = 0; offset + sizeof(Address) <= bytes_.size(); ++offset) {
      // The last bytes of a stretch of zeros may still begin a pointer.
      if (offset % 512 == 0 && offset + 512 <= bytes_.size() && os::is_zero(&bytes_[offset], 512))
        offset += 512 - sizeof(Address);
      uint64_t word = 0;
      std::memcpy(&word, &bytes_[offset], sizeof word);
      const Block* target =
          heap::kHeapRange.contains(word & kAddressBits) ? mark(word & kAddressBits) : nullptr;
      if (target != nullptr) targets_.push_back(target);
      if (target != nullptr || (range.begin + offset) % sizeof word != 0) continue;
      const bool is_freed = heap::kHeapRange.contains(word);
      if (is_freed || looks_volatile(word))
        result_.dangling.push_back({range.begin + offset, word, !is_freed});
    }
  }

  const store::Snapshot& snapshot_;
  const Census& census_;
  Reachability& result_;
  Reader reader_;
  std::vector<bool> marked_;
  // Lowest first, so that blocks of one page tend to be read together.
  std::priority_queue<const Block*, std::vector<const Block*>, std::greater<>> waiting_;
  std::vector<const Block*> targets_;
  std::vector<std::byte> bytes_;
};

}  // namespace

bool find_unreachable(const store::Snapshot& snapshot, const Census& census, Reachability& result,
                      store::Error& error) {
  result = {};
  return Marker(snapshot, census, result).run(error);
}

}  // namespace nv::tool
