#include "commit/succession/inherited_memory.h"

#include <sys/mman.h>

#include "commit/private/private_pages.h"
#include "commit/private/publisher.h"
#include "commit/regions/lock_proxies.h"
#include "commit/shared/shared_pages.h"
#include "commit/segments/segment_access.h"
#include "commit/segments/segment_life.h"
#include "commit/working_copy.h"
#include "os/touched_pages.h"
#include "store/checksum.h"

namespace nv::commit {
namespace {

using store::FrameRecord;

// A page is known by its offset in the working copy's file, which does not depend on frames.
struct PageSum {
  size_t offset;
  uint64_t sum;
};

// Adding these up gives a digest in which order and pages of zeros do not matter.
uint64_t weigh(PageSum page) {
  return page.sum == 0 ? 0 : store::checksum(std::as_bytes(std::span(&page, 1)));
}

struct VaultCopy {
  VaultId id;
  Address view;
  ByteRange copy;  // At the view, until it is moved aside.
  bool is_writable;
};

struct Vaults {
  VaultClient* client = nullptr;  // Null if they had not started.
  VaultId window = 0;
  FrameIndex frame_count = 0;
  uint64_t table_digest = 0;
  size_t count = 0;
  std::array<VaultCopy, kMostAttached + 1> copies{};

  std::span<VaultCopy> all() { return std::span(copies).first(count); }
  bool has_copy_of(VaultId id) { return std::ranges::count(all(), id, &VaultCopy::id) != 0; }
};
// Those of the child that is being forked, and the heir's own.
constinit Vaults next_childs;
constinit Vaults inherited;

// In order of offset, without pages of zeros.
constinit std::span<PageSum> baseline;
constinit uint64_t baseline_digest = 0;
constinit uint64_t fork_digest = 0;

uint64_t baseline_at(size_t offset) {
  const auto found = std::ranges::lower_bound(baseline, offset, {}, &PageSum::offset);
  return found != baseline.end() && found->offset == offset ? found->sum : 0;
}

// Calls visit(the memory, its offset in the file), in order of offset.
template <class Visit>
void for_each_copy(Visit visit) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area)
    visit(used_part(area), offset_of(used_part(area).begin));
  for (const VaultCopy& vault : inherited.all()) visit(vault.copy, file_offset_of_vault(vault.id));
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
  baseline_digest = 0;
  size_t count = 0;
  for_each_sum(false, [&](PageSum page) {
    at<PageSum>(memory)[count++] = page;
    baseline_digest += weigh(page);
  });
  baseline = {at<PageSum>(memory), count};
}

FrameRecord record_of(FrameIndex frame) {
  const VaultId vault = frame_table[frame].vault;
  return {vault, vault != 0 ? frame_table[frame].chunk.load() : 0};
}

uint64_t weigh(FrameIndex frame, FrameRecord record) {
  return record.vault == 0 ? 0 : weigh({frame, std::bit_cast<uint64_t>(record)});
}

void check_adoption(long result) {
  if (result != 0) os::fatal("a forked child cannot keep its copy of persistent memory: ", os::Errno{result});
}

// `stored` is the checksum that the page has in the real store.
void adopt_page(PageIndex index, const Page& page, uint64_t sum, uint64_t stored) {
  if (sum != 0) check_adoption(working_file->write_at(&page, kPageSize, file_offset_of(index)));
  if (policy == Policy::kShared) {
    check_adoption(
        working_file->write_at(&stored, sizeof stored, kFingerprintsOffset + index * sizeof stored));
    if (sum != stored) mark_dirty(ByteRange::sized(store::address_of_page(index), kPageSize));
  } else if (sum != stored) {
    store::ByteMasks every_byte;
    every_byte.fill(~uint64_t{0});
    publisher.add(index, page, ~uint64_t{0}, every_byte, nullptr);
    self.interest |= process::kReleases;
  }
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

void adopt_frame_tables() {
  constexpr FrameIndex kRecordsPerPage = kPageSize / sizeof(FrameRecord);
  for (FrameIndex first = 0; first < inherited.frame_count; first += kRecordsPerPage) {
    Page page{};
    for (FrameIndex frame = first; frame < std::min(first + kRecordsPerPage, inherited.frame_count); ++frame)
      page[frame - first] = std::bit_cast<uint64_t>(record_of(frame));
    const uint64_t sum = store::page_checksum(page);
    adopt_page(store::page_of(store::address_of_frame_record(first)), page, sum, sum);
  }
}

// The vaults of which there is no copy are loaded from the real store. No call reaches them before the
// takeover.
void adopt_frames() {
  for (FrameIndex frame = 0; frame < inherited.frame_count; ++frame) {
    frame_table[frame].stripe = 0;
    frame_table[frame].is_unloaded = false;
    Vault& vault = vault_table[frame_table[frame].vault];
    vault.stored = vault.unloaded = 0;
  }
  for (FrameIndex frame = 0; frame < inherited.frame_count; ++frame) {
    const VaultId id = frame_table[frame].vault;
    if (id == 0 || inherited.has_copy_of(id)) continue;
    frame_table[frame].is_unloaded = true;
    vault_table[id].unloaded = ++vault_table[id].stored;
  }
  extend_frames(inherited.frame_count);
  map_frame_parts();
  adopt_frame_tables();
}

void adopt_vaults() {
  restart_vaults(*inherited.client);
  adopt_frames();
  for (const VaultCopy& vault : inherited.all()) {
    if (vault.id == inherited.window) {
      set_window(vault.id);
    } else if (!show_vault(vault.id, vault.view, vault.is_writable)) {
      refuse_vault_mapping(-ENOMEM);
    }
    adopt_copy(vault.copy, file_offset_of_vault(vault.id), [&](size_t offset) {
      return static_cast<PageIndex>(store::first_page_of(take_frame(vault.id, offset)) +
                                    offset % kFrameSize / kPageSize);
    });
    os::unmap_private(at(vault.copy.begin), vault.copy.size());
  }
  inherited.client->inherited();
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

bool add_stored_vaults(uint64_t& digest, uint64_t& table_digest, store::Error& error) {
  const size_t count = align_up(stored_sizes()[store::kFrameArea], kFrameSize) / kFrameSize;
  const os::ScopedArray<Page> pages(store::kFramePages);
  const auto* records = reinterpret_cast<const FrameRecord*>(pages.begin());
  for (FrameIndex table = 0; table < count; table += store::kFramesPerTable) {
    if (!the_store->image().read_verified(store::first_page_of(table), {pages.begin(), pages.size()}, error))
      return false;
    for (FrameIndex frame = table + 1; frame < table + store::kFramesPerTable; ++frame) {
      const FrameRecord record = records[frame - table];
      table_digest += weigh(frame, record);
      if (record.vault != 0 && inherited.has_copy_of(record.vault) &&
          !add_stored_sums(store::range_of_frame(frame),
                           file_offset_of_vault(record.vault) + record.chunk * kFrameSize, digest, error))
        return false;
    }
  }
  return true;
}

}  // namespace

void begin_listing_vaults() {
  next_childs.client = vault_client;
  next_childs.window = window_vault;
  next_childs.frame_count = static_cast<FrameIndex>(used_part(store::kFrameArea).size() / kFrameSize);
  next_childs.count = 0;
  next_childs.table_digest = 0;
  for (FrameIndex frame = 0; frame < next_childs.frame_count; ++frame)
    next_childs.table_digest += weigh(frame, record_of(frame));
}

void list_vault(const Mount& mount, ByteRange copy) {
  if (next_childs.count < next_childs.copies.size())
    next_childs.copies[next_childs.count++] = {mount.vault, mount.view, copy, mount.is_writable};
}

void inherit_memory(bool takes_baseline) {
  inherited.client = next_childs.client;
  inherited.window = next_childs.window;
  inherited.frame_count = next_childs.frame_count;
  inherited.table_digest = next_childs.table_digest;
  inherited.count = next_childs.count;
  std::ranges::copy(next_childs.all(), inherited.copies.begin());
  std::ranges::sort(inherited.all(), {}, &VaultCopy::id);
  if (takes_baseline) take_baseline();
  fork_digest = takes_baseline ? baseline_digest : digest_of_copies(false);
}

void note_memory_at_fork() { fork_digest = digest_of_copies(false); }

// A child that is barred may have woken, and moved its copy into the memory that its threads share.
bool has_changed_since_fork() { return digest_of_copies(process::awake) != fork_digest; }

uint64_t digest_of(ByteRange range) {
  uint64_t digest = 0;
  while (!range.empty()) {
    const ByteRange part = range & ByteRange::sized(align_down(range.begin, kPageSize), kPageSize);
    Page page{};
    if (policy != Policy::kNone) {
      peek(part, &page);
    } else if (os::is_readable(part.begin)) {
      std::memcpy(&page, at(part.begin), part.size());
    }
    digest += weigh({part.begin, store::page_checksum(page)});
    range.begin = part.end;
  }
  return digest;
}

void move_vault_copies_aside() {
  for (VaultCopy& vault : inherited.all()) vault.copy = move_aside(vault.copy);
}

void adopt_inherited_memory(const EarlierContents& earlier) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const Address start = store::kAreas[area].range.begin;
    adopt_copy(earlier.copy_of(area), offset_of(start),
               [&](size_t distance) { return store::page_of(start + distance); });
  }
  if (inherited.client != nullptr) adopt_vaults();
  index_shadows_again();
  pass_dependence(kNoKey);
}

bool check_store_against_fork(store::Error& error) {
  uint64_t digest = 0;
  uint64_t table_digest = 0;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange stored = ByteRange::sized(store::kAreas[area].range.begin, stored_sizes()[area]);
    if (!add_stored_sums(stored, offset_of(stored.begin), digest, error)) return false;
  }
  if (inherited.client != nullptr && !add_stored_vaults(digest, table_digest, error)) return false;
  const bool is_same =
      (digest == baseline_digest || digest == fork_digest) && table_digest == inherited.table_digest;
  return is_same || error.set(ESTALE, "the store no longer holds what its parent had at the fork");
}

void forget_inherited_memory() {
  process::discard_shared(ByteRange::sized(address_of(baseline.data()), baseline.size_bytes()).whole_pages());
  baseline = {};
}

}  // namespace nv::commit
