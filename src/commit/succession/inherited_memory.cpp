#include "commit/succession/inherited_memory.h"

#include <sys/mman.h>

#include "commit/regions/lock_proxies.h"
#include "commit/working_copy.h"
#include "os/touched_pages.h"
#include "store/checksum.h"

namespace nv::commit {
namespace {

using store::ExtentRecord;

// A page is known by its offset in the working copy's file, which does not depend on extents.
struct PageSum {
  size_t offset;
  uint64_t sum;
};

// Adding these up gives a digest in which order and pages of zeros do not matter.
uint64_t weigh(PageSum page) {
  return page.sum == 0 ? 0 : store::checksum(std::as_bytes(std::span(&page, 1)));
}

struct SegmentCopy {
  SegmentId id;
  Address view;
  ByteRange copy;  // At the view, until it is moved aside.
  bool is_writable;
};

struct Segments {
  bool had_started = false;
  ExtentIndex extent_count = 0;
  uint64_t table_digest = 0;
  size_t count = 0;
  std::array<SegmentCopy, kMostShown> copies{};

  std::span<SegmentCopy> all() { return std::span(copies).first(count); }
  bool has_copy_of(SegmentId id) { return std::ranges::count(all(), id, &SegmentCopy::id) != 0; }
};

struct Inheritance {
  Segments next_childs;  // Those of the child that is being forked.
  Segments segments;
  std::span<PageSum> baseline;  // In order of offset, without pages of zeros.
  uint64_t baseline_digest = 0;
  uint64_t fork_digest = 0;
};
NV_SHARED_STATE(Inheritance, inheritance, /*fork=*/os::kKept, /*resume=*/os::kKept);
constexpr Segments& next_childs = inheritance.next_childs;
constexpr Segments& inherited = inheritance.segments;
constexpr std::span<PageSum>& baseline = inheritance.baseline;

uint64_t baseline_at(size_t offset) {
  const auto found = std::ranges::lower_bound(baseline, offset, {}, &PageSum::offset);
  return found != baseline.end() && found->offset == offset ? found->sum : 0;
}

// Calls visit(the memory, its offset in the file), in order of offset.
template <class Visit>
void for_each_copy(Visit visit) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area)
    visit(used_part(area), offset_of(used_part(area).begin));
  for (const SegmentCopy& segment : inherited.all()) visit(segment.copy, file_offset_of_segment(segment.id));
}

// A page that the program has made unreadable counts as unchanged.
template <class Visit>
void for_each_sum(bool may_be_shared, Visit visit) {
  os::TouchedPages touched(may_be_shared);
  for_each_copy([&](ByteRange memory, size_t offset) {
    for (Address page = memory.begin; page < memory.end; page += kPageSize, offset += kPageSize) {
      if (!touched.contains(page)) continue;
      const uint64_t sum =
          os::is_readable(page) ? store::page_checksum(*at<Page>(page)) : baseline_at(offset);
      if (sum != 0) visit(PageSum{offset, sum});
    }
  });
}

uint64_t digest_of_copies(bool may_be_shared) {
  uint64_t digest = 0;
  for_each_sum(may_be_shared, [&](PageSum page) { digest += weigh(page); });
  return digest;
}

// The runtime is falling asleep, and takes this for ordinary memory when it wakes.
void take_baseline() {
  size_t most = 1;
  for_each_copy([&](ByteRange memory, size_t /*offset*/) { most += memory.size() / kPageSize; });
  const long memory = os::sys(SYS_mmap, 0, most * sizeof(PageSum), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (os::failed(memory)) os::fatal("a forked child has no memory (see ulimit -v): ", os::Errno{memory});
  baseline = {};
  inheritance.baseline_digest = 0;
  size_t count = 0;
  for_each_sum(false, [&](PageSum page) {
    at<PageSum>(memory)[count++] = page;
    inheritance.baseline_digest += weigh(page);
  });
  baseline = {at<PageSum>(memory), count};
}

ExtentRecord record_of(ExtentIndex extent) {
  const SegmentId segment = extent_entry(extent).segment;
  return {segment, segment != 0 ? extent_entry(extent).chunk.load() : 0};
}

uint64_t weigh(ExtentIndex extent, ExtentRecord record) {
  return record.segment == 0 ? 0 : weigh({extent, std::bit_cast<uint64_t>(record)});
}

void check_adoption(long result) {
  if (result != 0) os::fatal("a forked child cannot keep its copy of persistent memory: ", os::Errno{result});
}

// `stored` is the checksum that the page has in the real store.
void adopt_page(PageIndex index, const Page& page, uint64_t sum, uint64_t stored) {
  if (sum != 0) check_adoption(working_file->write_at(&page, kPageSize, file_offset_of(index)));
  page_policy->adopt_copy(index, page, sum, stored);
}

// index_at(a distance from the copy's start) gives the page that lies there.
template <class IndexAt>
void adopt_copy(ByteRange copy, size_t offset, IndexAt index_at) {
  os::TouchedPages touched;
  auto next = std::ranges::lower_bound(baseline, offset, {}, &PageSum::offset);
  for (size_t distance = 0; distance < copy.size(); distance += kPageSize) {
    const Page& page = *at<Page>(copy.begin + distance);
    const uint64_t sum = touched.contains(address_of(&page)) ? store::page_checksum(page) : 0;
    const uint64_t stored = next != baseline.end() && next->offset == offset + distance ? next++->sum : 0;
    if (sum != 0 || stored != 0) adopt_page(index_at(distance), page, sum, stored);
  }
}

void adopt_extent_tables() {
  constexpr ExtentIndex kRecordsPerPage = kPageSize / sizeof(ExtentRecord);
  for (ExtentIndex first = 0; first < inherited.extent_count; first += kRecordsPerPage) {
    Page page{};
    for (ExtentIndex extent = first; extent < std::min(first + kRecordsPerPage, inherited.extent_count);
         ++extent)
      page[extent - first] = std::bit_cast<uint64_t>(record_of(extent));
    const uint64_t sum = store::page_checksum(page);
    adopt_page(store::page_of(store::address_of_extent_record(first)), page, sum, sum);
  }
}

// The segments of which there is no copy are loaded from the real store. No call reaches them before the
// takeover.
void adopt_extents() {
  for (ExtentIndex extent = 0; extent < inherited.extent_count; ++extent) {
    extent_entry(extent).chunk_state = 0;
    extent_entry(extent).is_unloaded = false;
    Segment& segment = segment_entry(extent_entry(extent).segment);
    segment.stored = segment.unloaded = 0;
  }
  for (ExtentIndex extent = 0; extent < inherited.extent_count; ++extent) {
    const SegmentId id = extent_entry(extent).segment;
    if (id == 0 || inherited.has_copy_of(id)) continue;
    extent_entry(extent).is_unloaded = true;
    segment_entry(id).unloaded = ++segment_entry(id).stored;
  }
  extend_extents(inherited.extent_count);
  map_extent_parts();
  adopt_extent_tables();
}

void adopt_segments() {
  restart_segments();
  adopt_extents();
  for (const SegmentCopy& segment : inherited.all()) {
    kind_of(segment.id).show_inherited(segment.id, segment.view, segment.is_writable);
    adopt_copy(segment.copy, file_offset_of_segment(segment.id), [&](size_t offset) {
      return static_cast<PageIndex>(store::first_page_of(take_extent(segment.id, offset)) +
                                    offset % kExtentSize / kPageSize);
    });
    os::unmap_private(at(segment.copy.begin), segment.copy.size());
  }
  segment_registry.kinds.notify(&SegmentKind::inherited);
}

// Adds the stored pages of the range, the first of which has that offset in the working copy's file.
bool add_stored_sums(ByteRange range, size_t offset, uint64_t& digest, store::Error& error) {
  std::array<uint64_t, 512> sums{};
  for (Address next = range.begin; next < range.end; next += sizeof sums / sizeof sums[0] * kPageSize) {
    const std::span part = std::span(sums).first(std::min(sums.size(), (range.end - next) / kPageSize));
    if (!the_store->image().read_sums(store::page_of(next), part, error)) return false;
    for (size_t i = 0; i < part.size(); ++i)
      digest += weigh({offset + (next - range.begin) + i * kPageSize, part[i]});
  }
  return true;
}

bool add_stored_segments(uint64_t& digest, uint64_t& table_digest, store::Error& error) {
  const size_t count = align_up(stored_sizes()[store::kExtentArea], kExtentSize) / kExtentSize;
  const os::ScopedArray<Page> pages(store::kExtentPages);
  const auto* records = reinterpret_cast<const ExtentRecord*>(pages.begin());
  for (ExtentIndex table = 0; table < count; table += store::kExtentsPerTable) {
    if (!the_store->image().read_verified(store::first_page_of(table), {pages.begin(), pages.size()}, error))
      return false;
    for (ExtentIndex extent = table + 1; extent < table + store::kExtentsPerTable; ++extent) {
      const ExtentRecord record = records[extent - table];
      table_digest += weigh(extent, record);
      if (record.segment != 0 && inherited.has_copy_of(record.segment) &&
          !add_stored_sums(store::range_of_extent(extent),
                           file_offset_of_segment(record.segment) + record.chunk * kExtentSize, digest,
                           error))
        return false;
    }
  }
  return true;
}

}  // namespace

void begin_listing_segments() {
  next_childs.had_started = has_segments();
  next_childs.extent_count = static_cast<ExtentIndex>(used_part(store::kExtentArea).size() / kExtentSize);
  next_childs.count = 0;
  next_childs.table_digest = 0;
  for (ExtentIndex extent = 0; extent < next_childs.extent_count; ++extent)
    next_childs.table_digest += weigh(extent, record_of(extent));
}

void list_segment(const SegmentMapping& mapping, ByteRange copy) {
  if (next_childs.count < next_childs.copies.size())
    next_childs.copies[next_childs.count++] = {mapping.segment, mapping.view, copy, mapping.is_writable};
}

void inherit_memory(bool takes_baseline) {
  inherited.had_started = next_childs.had_started;
  inherited.extent_count = next_childs.extent_count;
  inherited.table_digest = next_childs.table_digest;
  inherited.count = next_childs.count;
  std::ranges::copy(next_childs.all(), inherited.copies.begin());
  std::ranges::sort(inherited.all(), {}, &SegmentCopy::id);
  if (takes_baseline) take_baseline();
  inheritance.fork_digest = takes_baseline ? inheritance.baseline_digest : digest_of_copies(false);
}

void note_memory_at_fork() { inheritance.fork_digest = digest_of_copies(false); }

// A child that is barred may have woken, and moved its copy into the memory that its threads share.
bool has_changed_since_fork() { return digest_of_copies(process::awake) != inheritance.fork_digest; }

uint64_t digest_of(ByteRange range) {
  uint64_t digest = 0;
  while (!range.empty()) {
    const ByteRange part = range & ByteRange::sized(align_down(range.begin, kPageSize), kPageSize);
    Page page{};
    if (has_store()) {
      peek(part, &page);
    } else if (os::is_readable(part.begin)) {
      std::memcpy(&page, at(part.begin), part.size());
    }
    digest += weigh({part.begin, store::page_checksum(page)});
    range.begin = part.end;
  }
  return digest;
}

void move_segment_copies_aside() {
  for (SegmentCopy& segment : inherited.all()) segment.copy = move_aside(segment.copy);
}

void adopt_inherited_memory(const EarlierContents& earlier) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const Address start = store::kAreas[area].range.begin;
    adopt_copy(earlier.copy_of(area), offset_of(start),
               [&](size_t distance) { return store::page_of(start + distance); });
  }
  if (inherited.had_started) adopt_segments();
  index_proxies_again();
  pass_dependence(kNoKey);
}

bool check_store_against_fork(store::Error& error) {
  uint64_t digest = 0;
  uint64_t table_digest = 0;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange stored = ByteRange::sized(store::kAreas[area].range.begin, stored_sizes()[area]);
    if (!add_stored_sums(stored, offset_of(stored.begin), digest, error)) return false;
  }
  if (inherited.had_started && !add_stored_segments(digest, table_digest, error)) return false;
  const bool is_same = (digest == inheritance.baseline_digest || digest == inheritance.fork_digest) &&
                       table_digest == inherited.table_digest;
  return is_same || error.set(ESTALE, "the store no longer holds what its parent had at the fork");
}

void forget_inherited_memory() {
  process::discard_shared(ByteRange::sized(address_of(baseline.data()), baseline.size_bytes()).whole_pages());
  baseline = {};
}

}  // namespace nv::commit
