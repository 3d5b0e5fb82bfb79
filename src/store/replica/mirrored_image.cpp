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
std::optional<uint64_t> stored_sum(const Side& side, PageIndex index, Error& error) {
  uint64_t sum = 0;
  const bool is_meant = side.is_in_step() && side.image.read_sums(index, {&sum, 1}, error) &&
                        (sum != 0 || side.image.check_size(area_of(address_of_page(index)), true, error));
  return is_meant ? std::optional(sum) : std::nullopt;
}

}  // namespace

// Tries each side's page with each side's checksum. Zeros match a checksum of zero, and are also what a lost
// page and its lost checksum look like, so they count only if nothing else does.
bool MirroredImage::settle(const Replay* replay, PageIndex index, Page& page, uint64_t& sum,
                           Error& error) const {
  const std::array stored{stored_sum(sides_[0], index, error), stored_sum(sides_[1], index, error)};
  bool found = false;
  bool contested = false;
  Page candidate;
  for (const bool zeros : {false, true}) {
    for (size_t pair = 0; pair < 4; ++pair) {
      const Side& holder = sides_[pair / 2];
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
  sides_.lead().image.report_damage(index, error);
  error.message.add(", and ", sides_.other(sides_.lead()).directory.path(), " has no sound copy of it");
  return false;
}

// It is not synced: were it lost, it would be made again.
void MirroredImage::repair(const Replay* replay, PageIndex index, const Page& page, uint64_t sum) const {
  const Area& area = kAreas[area_of(address_of_page(index))];
  Error error;
  sides_.each(Role::kInStep, error, [&](Side& side) {
    Page own;
    uint64_t own_sum = 0;
    const bool has_page = side.image.read(index, {&own, 1}, error);
    const bool has_sum = side.image.read_sums(index, {&own_sum, 1}, error);
    const bool matches = passes(replay, index, own, own_sum);
    const bool page_is_right = has_page && own == page;
    const bool sum_is_right = has_sum && own_sum == sum;
    if (!page_is_right) sides_.note_repair(side, area.file);
    if (!sum_is_right || (page_is_right && !matches)) sides_.note_repair(side, area.sums_file);
    return replay != nullptr ||
           side.image.overwrite(index, page_is_right ? nullptr : &page, sum_is_right ? nullptr : &sum, error);
  });
}

// Goes on past a page that is lost, so that the others are repaired.
bool MirroredImage::read(const Replay* replay, PageIndex first, std::span<Page> pages,
                         std::span<uint64_t> sums, std::span<const Page> their_pages, Error& error) const {
  const Side& lead = sides_.lead();
  const Side& other = sides_.other(lead);
  const bool compares = other.is_in_step();
  std::array<uint64_t, kSumsAtOnce> their_sums;
  const bool readable =
      lead.image.read(first, pages, error) && lead.image.read_sums(first, sums, error) &&
      (!compares || other.image.read_sums(first, std::span(their_sums).first(sums.size()), error));
  if (!readable && !sides_.has_replica()) return false;
  bool all = true;
  for (size_t i = 0; i < pages.size(); ++i) {
    const bool agreed = readable && (!compares || sums[i] == their_sums[i]) &&
                        (their_pages.empty() || pages[i] == their_pages[i]);
    if (agreed && passes(replay, first + i, pages[i], sums[i])) continue;
    if (!sides_.has_replica()) return lead.image.report_damage(first + i, error);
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
  sides_.report_repairs(false);
  return true;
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
  Side& other = sides_.other(sides_.lead());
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
      sides_.leave_behind(other, error);
  }
  return true;
}

bool MirroredImage::read_sums(PageIndex first, std::span<uint64_t> sums, Error& error) const {
  if (!sides_.both_in_step()) return sides_.lead().image.read_sums(first, sums, error);
  const os::ScopedArray<uint64_t> theirs(sums.size());
  const bool readable = sides_[0].image.read_sums(first, sums, error) &&
                        sides_[1].image.read_sums(first, {theirs.begin(), theirs.size()}, error);
  for (size_t i = 0; i < sums.size(); ++i) {
    if (Page page; (!readable || sums[i] != theirs[i]) && !settle(nullptr, first + i, page, sums[i], error))
      return false;
  }
  return true;
}

Address MirroredImage::next_data(ByteRange range) const {
  for (const Side& side : sides_.all()) {
    if (side.is_in_step()) range.end = side.image.next_data(range);
  }
  return range.end;
}

long MirroredImage::reserve(PageIndex first, size_t count) const {
  Error error;
  const bool reserved = sides_.each(Role::kFilling, error, [&](const Side& side) {
    return side.directory.check(side.image.reserve(first, count), "extend",
                                kAreas[area_of(address_of_page(first))].file, error);
  });
  return reserved ? 0 : -error.code;
}

bool MirroredImage::write(PageIndex first, std::span<const Page> pages, Error& error) {
  return sides_.each(Role::kFilling, error,
                     [&](Side& side) { return side.image.write(first, pages, error); });
}

bool MirroredImage::write_sums(PageIndex first, std::span<const uint64_t> sums, Error& error) {
  return sides_.each(Role::kFilling, error,
                     [&](Side& side) { return side.image.write_sums(first, sums, error); });
}

bool MirroredImage::discard(PageIndex first, size_t count, Error& error) {
  return sides_.each(Role::kFilling, error,
                     [&](Side& side) { return side.image.discard(first, count, error); });
}

bool MirroredImage::sync_sums(Error& error) {
  return sides_.each(Role::kInStep, error, [&](Side& side) { return side.image.sync_sums(error); });
}

bool MirroredImage::sync(Error& error) {
  if (sides_.both_in_step()) sides_[1].image.start_sync();
  return sides_.each(Role::kInStep, error, [&](Side& side) { return side.image.sync(error); });
}

}  // namespace nv::store
