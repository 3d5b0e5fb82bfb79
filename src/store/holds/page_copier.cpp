#include "store/holds/page_copier.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "os/runs.h"
#include "store/checksum.h"

namespace nv::store {
namespace {

// As many as one system call takes parts.
constexpr size_t kCopiedAtOnce = 1024;
// A shorter write would spend longer waiting for the disk than the page cache takes.
constexpr size_t kShortestUncached = 32;
// Mapping a page costs about this many times less than reading it.
constexpr size_t kSparsestMapped = 4;
// No page has this checksum.
constexpr uint64_t kWrongSum = 2;

size_t area_of_page(PageIndex page) { return area_of(address_of_page(page)); }

// Calls visit(offset, length) for each run of slots that have other than zeros.
template <class Visit>
bool for_each_filled_run(std::span<const SlotEntry> copies, Visit visit) {
  const auto is_next = [&](size_t i) {
    return copies[i].slot == copies[i - 1].slot + 1 &&
           (copies[i].entry.sum == 0) == (copies[i - 1].entry.sum == 0);
  };
  return os::for_each_joined(copies.size(), is_next, [&](size_t first, size_t count) {
    return copies[first].entry.sum == 0 || visit(first, count);
  });
}

}  // namespace

// Filling new pages of the page cache costs several times as much as all the rest.
long PageCopier::write_run(const Mirror& mirror, std::span<const SlotEntry> copies,
                           std::span<const Page* const> pages) {
  parts_.clear();
  for (const Page* page : pages) {
    if (parts_.empty() || address_of(parts_.back().iov_base) + parts_.back().iov_len != address_of(page))
      parts_.push_back({const_cast<Page*>(page), 0});
    parts_.back().iov_len += kPageSize;
  }
  const os::File& file = mirror.kept.pages();
  const auto write = [&] {
    return file.write_at({parts_.begin(), parts_.size()}, copies[0].slot * kPageSize);
  };
  if (!is_synced_ || pages.size() < kShortestUncached || file.call(SYS_fcntl, F_SETFL, O_DIRECT) != 0)
    return write();
  const long result = write();
  file.call(SYS_fcntl, F_SETFL, 0);
  return result == -EINVAL ? write() : result;
}

// Only the kernel touches the mapping, so a bad sector gives an error and no signal.
bool PageCopier::copy_from_mapping(std::span<SlotEntry> copies) {
  const PageIndex first = copies.front().entry.page;
  const size_t length = copies.back().entry.page + 1 - first;
  const size_t area = area_of_page(first);
  const Mirror& mirror = mirrors_.lead();
  if (mirrors_.has_replica() || copies.size() < kShortestUncached ||
      length > kSparsestMapped * copies.size() || area != area_of_page(copies.back().entry.page))
    return false;
  sums_.resize(length);
  if (Error ignored; !mirror.image.read_sums(first, {sums_.begin(), length}, ignored)) return false;
  for (SlotEntry& copy : copies) {
    copy.entry.sum = sums_[copy.entry.page - first];
    // Only reading it tells whether it is zeros, or its checksum has been lost.
    if (copy.entry.sum == 0) return false;
  }
  const long window = os::reserve_private(length * kPageSize);
  if (os::failed(window)) return false;
  for (size_t i = 0; i < copies.size(); ++i) sources_[i] = at<Page>(window) + (copies[i].entry.page - first);
  const size_t offset = address_of_page(first) - kAreas[area].range.begin;
  const auto write = [&](size_t begin, size_t count) {
    return write_run(mirror, copies.subspan(begin, count), {&sources_[begin], count}) == 0;
  };
  const bool is_copied =
      !os::failed(mirror.image.file(area, false)
                      .map(window, length * kPageSize, PROT_READ, MAP_SHARED | MAP_FIXED, offset)) &&
      for_each_filled_run(copies, write);
  os::unmap_private(at(window), length * kPageSize);
  return is_copied;
}

// A damaged page is kept as it is, and stays damaged. So only a replica makes verifying worth its time.
bool PageCopier::read_run(PageIndex first, std::span<Page> pages, std::span<uint64_t> sums,
                          Error& error) const {
  if (mirrors_.has_replica() && image_.read_verified(first, pages, error)) {
    std::ranges::transform(pages, sums.begin(), page_checksum);
    return true;
  }
  const Image& image = mirrors_.lead().image;
  if (!image.read(first, pages, error) || !image.read_sums(first, sums, error)) return false;
  for (size_t i = 0; i < pages.size(); ++i) {
    if (sums[i] == 0 && !os::is_zero(&pages[i], kPageSize)) sums[i] = kWrongSum;
  }
  return true;
}

bool PageCopier::copy_through_buffer(std::span<SlotEntry> copies, Error& error) {
  buffer_.resize(copies.size());
  sums_.resize(copies.size());
  const auto is_next = [&](size_t i) {
    const PageIndex page = copies[i].entry.page;
    return page == copies[i - 1].entry.page + 1 && area_of_page(page) == area_of_page(page - 1);
  };
  const auto read = [&](size_t first, size_t count) {
    return read_run(copies[first].entry.page, {&buffer_[first], count}, {&sums_[first], count}, error);
  };
  if (!os::for_each_joined(copies.size(), is_next, read)) return false;
  for (size_t i = 0; i < copies.size(); ++i) {
    copies[i].entry.sum = sums_[i];
    sources_[i] = &buffer_[i];
  }
  return for_each_filled_run(copies, [&](size_t first, size_t count) {
    return mirrors_.each(Role::kFilling, error, [&](const Mirror& mirror) {
      return mirror.directory.check(
          write_run(mirror, copies.subspan(first, count), {&sources_[first], count}), "write", FileId::kKept,
          error);
    });
  });
}

bool PageCopier::copy(std::span<SlotEntry> copies, Error& error) {
  for (size_t first = 0; first < copies.size(); first += kCopiedAtOnce) {
    const std::span batch = copies.subspan(first, std::min(kCopiedAtOnce, copies.size() - first));
    sources_.resize(batch.size());
    if (!copy_from_mapping(batch) && !copy_through_buffer(batch, error)) return false;
  }
  return true;
}

}  // namespace nv::store
