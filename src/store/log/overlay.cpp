#include "store/log/overlay.h"

namespace nv::store {

Arena::~Arena() {
  for (const std::span<std::byte> block : blocks_) os::unmap_private(block.data(), block.size());
}

std::span<std::byte> Arena::take(size_t size) {
  if (size > free_.size()) {
    const size_t block_size = align_up(size, 4 * kMiB);
    free_ = {static_cast<std::byte*>(os::map_private(block_size)), block_size};
    blocks_.push_back(free_);
  }
  return std::exchange(free_, free_.subspan(size)).first(size);
}

void Overlay::add(const Change& change) {
  if (change.kind == ChangeKind::kDiscard) {
    discarded_.add(change.page, change.lines);
    const PageIndex end = change.page + change.lines;
    for (PageIndex page = change.page; (page = written_.find(true, page, end)) != end; ++page) {
      if (Chain* chain = chains_.find(page)) chain->size = 0;
    }
    return;
  }
  Chain& chain = chains_[change.page];
  if (chain.size == 0) written_.add(change.page, 1);
  (chain.size == 0 ? chain.first : links_[chain.last].next) = links_.size();
  chain.last = links_.size();
  chain.size += change.size;
  links_.push_back({&change, 0});
}

template <class Visit>
void Overlay::for_each_write(const Chain& chain, Visit visit) const {
  if (chain.size == 0) return;
  for (size_t link = chain.first;; link = links_[link].next) {
    visit(*links_[link].write);
    if (link == chain.last) return;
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
  links_[chain->first].write = &merged;
  chain->last = chain->first;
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
