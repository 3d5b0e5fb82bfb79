// Persistent memory as a part of the program's memory: its faults, its use by the kernel, and its limits.
#include <sys/mman.h>
#include <sys/stat.h>

#include "commit/segments/segment_kind.h"
#include "commit/source.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

class Zone final : public process::ZoneOwner {
  // The heap of a program that has been running without threads is about to be attached to a store.
  ByteRange owned_range() override { return plans_store() ? space : ByteRange{}; }

  ByteRange next_used_range(Address from) override {
    for (size_t area = 0; area < store::kAddressedAreas; ++area) {
      if (const ByteRange used = used_part(area); !used.empty() && used.end > from) return used;
    }
    return {};
  }

  // A private view drops its copies with MADV_DONTNEED, which the kernel refuses where it is locked.
  ByteRange place_for_advice(ByteRange range) override {
    if (!page_policy->has_private_views) return range;
    return ByteRange::sized(mapped_parts + kPagesOffset + offset_of(range.begin), range.size());
  }

  size_t touched_bytes() override {
    struct stat status {};
    return has_store() && working_file->call(SYS_fstat, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
  }

  bool fault(Address address, Access access) override {
    if (!has_store() || !space.contains(address)) return false;
    process::count(Counter::kFaults);
    const Timed timed;
    const bool had_view = has_view;
    ensure_view();
    return page_policy->fault(address, access) || !had_view;
  }

  void explain(Address address, Access access, os::Text& line) override {
    if (only_reads() && access == Access::kWrite && space.contains(address))
      return void(explain_read_only(line.add("denied: a write to ", os::Hex{address}, ": ")));
    const bool in_log = log_mapping().contains(address);
    if (has_store() && access == Access::kWrite && (in_log || address - mapped_parts < space.size()))
      line.add("denied: a stray write to ", os::Hex{address}, ", in the store's ",
               in_log ? "log" : "working copy");
  }

  // The append goes on into memory that leads nowhere.
  bool bus_error(Address address) override {
    if (!has_log() || !log_mapping().contains(address)) return false;
    if (!redo_log().lose_mapping(address))
      redo_log().fail(the_store->directory().free_space() < store::kLogSegmentSize ? -ENOSPC : -EIO);
    return !os::failed(os::sys(SYS_mmap, align_down(address, kPageSize), kPageSize, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
  }

  void begin_buffers() override { page_policy->begin_buffers(); }

  void open_buffer(ByteRange range, Access access) override {
    if (!has_store() || !space.contains(range.begin)) return;
    range = (range & used_part(store::area_of(range.begin))).whole_pages();
    if (range.empty()) return;
    const Timed timed;
    ensure_view();
    make_readable(range);
    if (access == Access::kWrite) page_policy->open_buffer(range);
  }

  void open_everything() override {
    if (!has_store()) return;
    ensure_view();
    page_policy->open_everything();
  }

  void give_up_protection(ByteRange range, const char* use) override { allow_raw_use(range, use); }

  void futex_used(Address word, Access access) override {
    if (const SegmentKind* kind = kind_at(word); kind != nullptr && kind->holds_proxy(word)) return;
    page_policy->check_futex(word);
    process::server_of(word).open_buffer({word, word + sizeof(uint32_t)}, access);
  }

  void end_buffers(long result) override {
    page_policy->end_buffers();
    if (result == -EFAULT) refuses_change("a system call's write to persistent memory");
  }
};
NV_SHARED_STATE(Zone, zone, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

process::ZoneOwner& zone_owner() { return zone; }

process::Needs needs_of_store() {
  constexpr size_t kDescriptorsOfMirror = 12;
  // The view, the working copy, the proxy index and the log, and a small part for what is kept of each page.
  const size_t addresses = 3 * space.size() + log_mapping().size() + space.size() / 64;
  return {addresses, kDescriptorsOfMirror * (options.settings->replica.empty() ? 1 : 2), 1};
}

void do_without_store() {
  options.policy = &kNoPolicy;
  space = ByteRange::sized(store::kBase, store::kSpaceSize);
}

}  // namespace nv::commit
