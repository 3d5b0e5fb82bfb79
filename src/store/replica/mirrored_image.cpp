#include "store/replica/mirrored_image.h"

#include "store/checksum.h"
#include "store/log/replay.h"

namespace nv::store {
namespace {

constexpr size_t kSumsAtOnce = 256;

bool passes(const Replay* replay, PageIndex index, Page& page, uint64_t& sum) {
  return replay != nullptr ? replay->redo(index, page, sum) : page_checksum(page) == sum;
}

// A file that has been cut short reads as zeros, which it does not mean.
std::optional<uint64_t> stored_sum(const Mirror& mirror, PageIndex index, Error& error) {
  uint64_t sum = 0;
  const bool is_meant = mirror.is_in_step() && mirror.image.read_sums(index, {&sum, 1}, error) &&
                        (sum != 0 || mirror.image.check_size(area_of(address_of_page(index)), true, error));
  return is_meant ? std::optional(sum) : std::nullopt;
}

}  // namespace

// Tries each mirror's page with each mirror's checksum. Zeros match a checksum of zero, and are also what a
// lost page and its lost checksum look like, so they count only if nothing else does.
bool MirroredImage::settle(const Replay* replay, PageIndex index, Page& page, uint64_t& sum,
                           Error& error) const {
  const std::array stored{stored_sum(mirrors_[0], index, error), stored_sum(mirrors_[1], index, error)};
  bool found = false;
  bool contested = false;
  Page candidate;
  for (const bool zeros : {false, true}) {
    for (size_t pair = 0; pair < 4; ++pair) {
      const Mirror& holder = mirrors_[pair / 2];
      if (!stored[pair % 2] || (*stored[pair % 2] == 0) != zeros || (zeros && !holder.is_in_step())) continue;
      if (!holder.log.is_open()) continue;
      uint64_t result = *stored[pair % 2];
      if (!holder.image.read(index, {&candidate, 1}, error) || !passes(replay, index, candidate, result))
        continue;
      contested |= std::exchange(found, true) && result != sum;
      page = candidate;
      sum = result;
    }
    if (found) break;
  }
  if (found && !contested) return repair(replay, index, page, sum), true;
  mirrors_.lead().image.report_damage(index, error);
  error.message.add(", and ", mirrors_.other(mirrors_.lead()).directory.path(), " has no sound copy of it");
  return false;
}

// It is not synced: were it lost, it would be made again.
void MirroredImage::repair(const Replay* replay, PageIndex index, const Page& page, uint64_t sum) const {
  const Area& area = kAreas[area_of(address_of_page(index))];
  Error error;
  mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) {
    Page own;
    uint64_t own_sum = 0;
    const bool has_page = mirror.image.read(index, {&own, 1}, error);
    const bool has_sum = mirror.image.read_sums(index, {&own_sum, 1}, error);
    const bool matches = passes(replay, index, own, own_sum);
    const bool page_is_right = has_page && own == page;
    const bool sum_is_right = has_sum && own_sum == sum;
    if (!page_is_right) mirrors_.note_repair(mirror, area.file);
    if (!sum_is_right || (page_is_right && !matches)) mirrors_.note_repair(mirror, area.sums_file);
    return replay != nullptr || mirror.image.overwrite(index, page_is_right ? nullptr : &page,
                                                       sum_is_right ? nullptr : &sum, error);
  });
}

// Goes on past a page that is lost, so that the others are repaired.
bool MirroredImage::read(const Replay* replay, PageIndex first, std::span<Page> pages,
                         std::span<uint64_t> sums, std::span<const Page> their_pages, Error& error) const {
  const Mirror& lead = mirrors_.lead();
  const Mirror& other = mirrors_.other(lead);
  const bool compares = other.is_in_step();
  std::array<uint64_t, kSumsAtOnce> their_sums;
  const bool readable =
      lead.image.read(first, pages, error) && lead.image.read_sums(first, sums, error) &&
      (!compares || other.image.read_sums(first, std::span(their_sums).first(sums.size()), error));
  if (!readable && !mirrors_.has_replica()) return false;
  bool all = true;
  for (size_t i = 0; i < pages.size(); ++i) {
    const bool agreed = readable && (!compares || sums[i] == their_sums[i]) &&
                        (their_pages.empty() || pages[i] == their_pages[i]);
    if (agreed && passes(replay, first + i, pages[i], sums[i])) continue;
    if (!mirrors_.has_replica()) return lead.image.report_damage(first + i, error);
    if (Error own; !settle(replay, first + i, pages[i], sums[i], own) && std::exchange(all, false))
      error = own;
  }
  return all;
}

bool MirroredImage::read_verified(PageIndex first, std::span<Page> pages, Error& error) const {
  std::array<uint64_t, kSumsAtOnce> sums;
  for (size_t done = 0; done < pages.size(); done += kSumsAtOnce) {
    const size_t count = std::min(kSumsAtOnce, pages.size() - done);
    if (!read(nullptr, first + done, pages.subspan(done, count), std::span(sums).first(count), {}, error))
      return false;
  }
  mirrors_.report_repairs(false);
  return true;
}

bool MirroredImage::read_in_bulk(PageIndex first, std::span<Page> pages, Error& error) const {
  const Image& own = mirrors_[0].image;
  return own.read_uncached(first, pages) ? own.verify(first, pages, error)
                                         : read_verified(first, pages, error);
}

bool MirroredImage::read_redone(const Replay& replay, PageIndex first, std::span<Page> pages,
                                std::span<uint64_t> sums, Error& error) const {
  for (size_t done = 0; done < pages.size(); done += kSumsAtOnce) {
    const size_t count = std::min(kSumsAtOnce, pages.size() - done);
    if (!read(&replay, first + done, pages.subspan(done, count), sums.subspan(done, count), {}, error))
      return false;
  }
  return true;
}

bool MirroredImage::scrub(PageIndex first, size_t count, Error& error) {
  static_assert(kMostScrubbed <= kSumsAtOnce);
  Mirror& other = mirrors_.other(mirrors_.lead());
  const os::ScopedArray<Page> buffer(2 * count);
  const std::span pages(buffer.begin(), count);
  const std::span theirs(buffer.begin() + count, other.is_in_step() ? count : 0);
  std::array<uint64_t, kMostScrubbed> sums;
  // A page that cannot be read is made to differ.
  for (size_t i = other.image.read(first, theirs, error) ? theirs.size() : 0; i < theirs.size(); ++i) {
    if (!other.image.read(first + i, theirs.subspan(i, 1), error)) theirs[i].fill(unique_number());
  }
  if (!read(nullptr, first, pages, std::span(sums).first(count), theirs, error)) return false;
  for (size_t begin = 0, end = 0; begin < count && other.role == Role::kFilling; begin = end + 1) {
    for (end = begin; end < count && sums[end] != 0;) ++end;
    if (!other.image.write(first + begin, pages.subspan(begin, end - begin), error) ||
        !other.image.write_sums(first + begin, std::span(sums).subspan(begin, end - begin), error))
      mirrors_.leave_behind(other, error);
  }
  return true;
}

bool MirroredImage::read_sums(PageIndex first, std::span<uint64_t> sums, Error& error) const {
  if (!mirrors_.both_in_step()) return mirrors_.lead().image.read_sums(first, sums, error);
  const os::ScopedArray<uint64_t> theirs(sums.size());
  const bool readable = mirrors_[0].image.read_sums(first, sums, error) &&
                        mirrors_[1].image.read_sums(first, {theirs.begin(), theirs.size()}, error);
  for (size_t i = 0; i < sums.size(); ++i) {
    if (Page page; (!readable || sums[i] != theirs[i]) && !settle(nullptr, first + i, page, sums[i], error))
      return false;
  }
  return true;
}

Address MirroredImage::next_data(ByteRange range) const {
  for (const Mirror& mirror : mirrors_.all()) {
    if (mirror.is_in_step()) range.end = mirror.image.next_data(range);
  }
  return range.end;
}

long MirroredImage::reserve(PageIndex first, size_t count) const {
  Error error;
  const bool reserved = mirrors_.each(Role::kFilling, error, [&](const Mirror& mirror) {
    return mirror.directory.check(mirror.image.reserve(first, count), "extend",
                                  kAreas[area_of(address_of_page(first))].file, error);
  });
  return reserved ? 0 : -error.code;
}

bool MirroredImage::write(PageIndex first, std::span<const Page> pages, Error& error) {
  return mirrors_.each(Role::kFilling, error,
                       [&](Mirror& mirror) { return mirror.image.write(first, pages, error); });
}

bool MirroredImage::write_sums(PageIndex first, std::span<const uint64_t> sums, Error& error) {
  return mirrors_.each(Role::kFilling, error,
                       [&](Mirror& mirror) { return mirror.image.write_sums(first, sums, error); });
}

bool MirroredImage::discard(PageIndex first, size_t count, Error& error) {
  return mirrors_.each(Role::kFilling, error,
                       [&](Mirror& mirror) { return mirror.image.discard(first, count, error); });
}

bool MirroredImage::sync_sums(Error& error) {
  return mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) { return mirror.image.sync_sums(error); });
}

bool MirroredImage::sync(Error& error) {
  if (mirrors_.both_in_step()) mirrors_[1].image.start_sync();
  return mirrors_.each(Role::kInStep, error, [&](Mirror& mirror) { return mirror.image.sync(error); });
}

}  // namespace nv::store
