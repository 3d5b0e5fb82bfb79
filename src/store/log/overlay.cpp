#include "store/log/overlay.h"

#include <sys/mman.h>

#include "os/syscall.h"

namespace nv::store {

Arena::~Arena() {
  for (const std::span<std::byte> block : blocks_) os::unmap_private(block.data(), block.size());
}

std::span<std::byte> Arena::take(size_t size) {
  if (size > free_.size()) {
    const size_t block_size = align_up(size, 4 * kMiB);
    free_ = {static_cast<std::byte*>(os::map_private(block_size)), block_size};
    // Faults on small pages would cost more than filling a large arena does.
    if (!blocks_.empty()) os::sys(SYS_madvise, free_.data(), block_size, MADV_HUGEPAGE);
    blocks_.push_back(free_);
  }
  return std::exchange(free_, free_.subspan(size)).first(size);
}

void Overlay::add(const Change& change) {
  if (change.kind == ChangeKind::kDiscard) {
    discarded_.add(change.page, change.lines);
    const PageIndex end = change.page + change.lines;
    for (PageIndex page = change.page; (page = written_.find(true, page, end)) != end; ++page) {
      if (Chain* chain = chains_.find(page)) chain->size = chain->count = 0;
    }
    return;
  }
  Chain& chain = chains_[change.page];
  if (chain.count == 0) written_.add(change.page, 1);
  if (chain.count == chain.capacity) {
    chain.capacity = std::max(4U, 4 * chain.capacity);
    auto* writes = reinterpret_cast<const Change**>(arena_.take(chain.capacity * sizeof(Address)).data());
    std::copy_n(std::exchange(chain.writes, writes), chain.count, writes);
  }
  chain.writes[chain.count++] = &change;
  chain.size += change.size;
}

// They lie all over a log that is larger than the caches.
template <class Visit>
void Overlay::for_each_write(const Chain& chain, Visit visit) const {
  constexpr size_t kAhead = 16;
  for (size_t i = 0; i < chain.count + kAhead; ++i) {
    if (i < chain.count) {
      __builtin_prefetch(chain.writes[i]);
      __builtin_prefetch(chain.writes[i] + 2);
    }
    if (i >= kAhead) visit(*chain.writes[i - kAhead]);
  }
}

const Change& Overlay::merge(PageIndex index, const Chain& chain, std::byte* output) const {
  Page values{};
  ByteMasks masks{};
  uint64_t lines = 0;
  for_each_write(chain, [&](const Change& write) {
    apply_write(write, values);
    mark_written(write, masks);
    lines |= write.lines;
  });
  return encode_write(output, index, values, lines, masks);
}

void Overlay::shorten(PageIndex index) {
  Chain* chain = chains_.find(index);
  if (chain == nullptr || chain->size < 2 * kMaxChangeSize) return;
  if (chain->merged == nullptr) chain->merged = arena_.take(kMaxChangeSize).data();
  const Change& merged = merge(index, *chain, chain->merged);
  chain->writes[0] = &merged;
  chain->count = 1;
  chain->size = merged.size;
}

void Overlay::apply(PageIndex index, Page& page) const {
  if (discards(index)) page.fill(0);
  if (const Chain* chain = chains_.find(index))
    for_each_write(*chain, [&](const Change& write) { apply_write(write, page); });
}

void Overlay::append_to(os::Array<std::byte>& changes) const {
  for_each_run([&](PageIndex first, size_t count) {
    changes.reserve(changes.size() + kMaxChangeSize);
    const bool is_discard = count != 1;
    if (is_discard)
      *reinterpret_cast<Change*>(changes.end()) = {first, sizeof(Change), ChangeKind::kDiscard, count};
    const size_t size = is_discard ? sizeof(Change) : merge(first, *chains_.find(first), changes.end()).size;
    changes.resize(changes.size() + size);
  });
}

}  // namespace nv::store
