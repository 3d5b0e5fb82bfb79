#include "cli/simulation/simulated_file.h"

#include <fcntl.h>

namespace nv::cli {
namespace {

constexpr size_t kSectorSize = 512;

void check(long result, const std::filesystem::path& path) {
  if (os::failed(result)) throw std::system_error(static_cast<int>(-result), std::generic_category(), path);
}

}  // namespace

// How one power failure treats one file. If each sector were tossed for alone, a long run would never
// survive.
struct SimulatedFile::Fate {
  uint64_t kept_until;  // Writes up to this time have arrived, and no later ones, but for mishaps.
  uint64_t mishap_odds;
};

void SimulatedFile::load(const std::filesystem::path& path) {
  os::File file;
  check(file.open(path.c_str(), O_RDONLY), path);
  sizes_ = {static_cast<uint64_t>(file.size())};
  for (ByteRange data; !(data = file.next_data({data.end, sizes_[0]})).empty();) {
    data = data.whole_pages();
    for (size_t offset = data.begin; offset < data.end; offset += kPageSize)
      check(file.read_padded(&own(cached_, offset / kPageSize), kPageSize, offset), path);
  }
  durable_ = cached_;
}

void SimulatedFile::save(const std::filesystem::path& path) const {
  os::File file;
  check(file.open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600), path);
  for (const auto& [page, bytes] : cached_) {
    if (!os::is_zero(bytes.get(), kPageSize))
      check(file.write_at(bytes.get(), kPageSize, page * kPageSize), path);
  }
  check(file.resize(sizes_.back()), path);
}

SimulatedFile::Bytes& SimulatedFile::own(Pages& pages, uint64_t page) {
  std::shared_ptr<Bytes>& bytes = pages[page];
  if (bytes.use_count() != 1) bytes = bytes ? std::make_shared<Bytes>(*bytes) : std::make_shared<Bytes>();
  return *bytes;
}

void SimulatedFile::write(ByteRange range, const std::byte* bytes) {
  for (size_t start = align_down(range.begin, kPageSize); start < range.end; start += kPageSize) {
    const ByteRange part = range & ByteRange::sized(start, kPageSize);
    const Write write{time_,
                      {part.begin - start, part.end - start},
                      bytes == nullptr ? nullptr : bytes + (part.begin - range.begin)};
    std::byte* to = &own(cached_, start / kPageSize)[write.range.begin];
    bytes == nullptr ? std::fill_n(to, part.size(), std::byte{}) : std::copy_n(write.bytes, part.size(), to);
    dirty_[start / kPageSize].push_back(write);
  }
}

void SimulatedFile::zero(ByteRange range) {
  for (auto page = cached_.lower_bound(range.begin / kPageSize);
       page != cached_.end() && page->first * kPageSize < range.end; ++page)
    write(range & ByteRange::sized(page->first * kPageSize, kPageSize), nullptr);
}

void SimulatedFile::resize(uint64_t size) {
  if (size < sizes_.back()) zero({size, sizes_.back()});
  if (size != sizes_.back()) sizes_.push_back(size);
}

// As in Linux, a dirty page is written whole.
void SimulatedFile::sync() {
  for (const auto& [page, writes] : dirty_) {
    durable_[page] = cached_[page];
    if (os::is_zero(cached_[page].get(), kPageSize)) durable_.erase(page), cached_.erase(page);
  }
  dirty_.clear();
  sizes_ = {sizes_.back()};
  synced_time_ = time_;
}

// With MAP_SYNC, a store cannot succeed before the file's size is durable.
void SimulatedFile::fence() {
  for (ByteRange range : std::exchange(flushed_, {})) {
    range = {align_down(range.begin, store::kLineSize), align_up(range.end, store::kLineSize)};
    for (size_t start = align_down(range.begin, kPageSize); start < range.end; start += kPageSize) {
      const size_t page = start / kPageSize;
      const ByteRange lines{std::max(range.begin, start) - start, std::min(range.end - start, kPageSize)};
      std::copy_n(&own(cached_, page)[lines.begin], lines.size(), &own(durable_, page)[lines.begin]);
      std::erase_if(dirty_[page], [&](const Write& write) {
        return (write.range & lines).size() == write.range.size() && write.range.overlaps(lines);
      });
      if (dirty_[page].empty()) dirty_.erase(page);
    }
  }
  sizes_ = {sizes_.back()};
}

void SimulatedFile::apply(const store::Event& event) {
  using store::EventKind;
  const ByteRange range = ByteRange::sized(event.offset, event.size);
  ++time_;
  if (event.kind == EventKind::kWrite) write(range, reinterpret_cast<const std::byte*>(&event + 1));
  if (event.kind == EventKind::kWrite || event.kind == EventKind::kGrow)
    resize(std::max(sizes_.back(), range.end));
  if (event.kind == EventKind::kResize) resize(range.end);
  if (event.kind == EventKind::kZero) zero(range);
  if (event.kind == EventKind::kSync) sync();
  if (event.kind == EventKind::kFlush) flushed_.push_back(range), is_pmem_ = true;
  if (event.kind == EventKind::kFence) fence();
  if (event.kind != EventKind::kFailedSync) return;
  // As in Linux, the pages stay in the cache but count as clean, so no later sync writes them. Holes are
  // metadata.
  auto holes = dirty_;
  std::erase_if(holes, [](const auto& page) { return page.second.back().bytes != nullptr; });
  Random random(time_ + event.output_size);
  settle_pages(random);
  dirty_ = std::move(holes);
}

void SimulatedFile::settle_unit(Bytes& page, ByteRange unit, std::span<const Write> writes, const Fate& fate,
                                Random& random) const {
  const auto replay = [&](Bytes& onto, uint64_t until) {
    for (const Write& write : writes) {
      const ByteRange part = write.range & unit;
      if (write.time > until || part.empty()) continue;
      write.bytes == nullptr
          ? std::fill_n(&onto[part.begin], part.size(), std::byte{})
          : std::copy_n(write.bytes + (part.begin - write.range.begin), part.size(), &onto[part.begin]);
    }
  };
  if (fate.mishap_odds == 0 || random() % fate.mishap_odds != 0) return replay(page, fate.kept_until);
  Bytes newest = page;
  replay(newest, UINT64_MAX);
  if (newest == page) return;
  const uint64_t mishap = random() % 8;
  if (mishap < 2) return mishap == 0 ? void() : void(page = newest);
  replay(page, random() % 2 == 0 ? 0 : writes[random() % writes.size()].time);
  const size_t tear = unit.begin + random() % unit.size();
  for (size_t i = unit.begin; i < unit.end; ++i) {
    if ((mishap == 4 && i < tear) || (mishap == 5 && i >= tear) || (mishap == 6 && random() % 2 == 0))
      page[i] = newest[i];
    if (mishap == 7 && may_scramble_ && !is_pmem_) page[i] = static_cast<std::byte>(random());
  }
}

void SimulatedFile::settle_pages(Random& random) {
  constexpr uint64_t kOdds[] = {0, 0, 1, 1, 4, 64};
  const uint64_t times[] = {0, UINT64_MAX, synced_time_ + random() % (time_ - synced_time_ + 1)};
  const Fate fate{times[random() % std::size(times)], kOdds[random() % std::size(kOdds)]};
  const size_t unit = is_pmem_ ? store::kLineSize : kSectorSize;
  for (const auto& [page, writes] : std::exchange(dirty_, {})) {
    Bytes& bytes = own(durable_, page);
    for (size_t offset = 0; offset < kPageSize; offset += unit)
      settle_unit(bytes, ByteRange::sized(offset, unit), writes, fate, random);
  }
}

void SimulatedFile::cut_power(Random& random) {
  settle_pages(random);
  const uint64_t size = random() % 2 == 0 ? sizes_.back() : sizes_[random() % sizes_.size()];
  cached_ = durable_;
  flushed_.clear();
  zero({size, UINT64_MAX});
  sizes_ = {size};
  sync();
}

}  // namespace nv::cli
