// A reader's views: readable once they are loaded, and never writable.
#include "commit/source.h"
#include "commit/working_copy.h"
#include "features/readers/readers.h"

namespace nv::readers {
namespace {

using commit::PagePolicy;

NV_SHARED_STATE(uint32_t, layouts, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(uint32_t, layouts_seen, /*fork=*/os::kKept, /*resume=*/os::kKept);

struct ReadOnlyPolicy final : PagePolicy {
  // A region that can write nothing is easily undone.
  constexpr ReadOnlyPolicy() : PagePolicy({.name = "read-only", .can_abort = true}) {}

  void protect_view() const override { commit::rest_view(); }

  void resumed() const override {
    if (std::exchange(layouts_seen, layouts) != layouts && commit::has_view) commit::finish_view();
  }

  bool fault(Address address, Access access) const override {
    return access == Access::kRead && commit::make_readable({address, address + 1});
  }

  // The gate takes any argument of a call that it does not know for a buffer. Only the result tells.
  void open_buffer(ByteRange /*range*/) const override { process::self.holds_buffers = true; }
  void open_buffer_in_segment(const commit::Reached& /*reached*/) const override { open_buffer({}); }
  void end_buffers() const override { process::self.holds_buffers = false; }

  void allow_raw_use(ByteRange range, const char* use) const override {
    if (!range.empty() && commit::refuses_change(use)) os::abandon_program();
  }

  bool is_region_empty() const override { return true; }

  // What the state has beyond the image came from the log, which the writer may not have synced yet.
  long sync() const override {
    long result = 0;
    process::in_runtime([&] {
      os::File log;
      store::Error error;
      if (!commit::store_directory().open_file(store::FileId::kLog, false, log, error)) result = -error.code;
      if (log.is_open() && log.sync() == -EIO) result = -EIO;
    });
    return result;
  }
};
constinit const ReadOnlyPolicy the_policy;

}  // namespace

const PagePolicy& read_only_policy() { return the_policy; }

void renew_views() {
  ++layouts;
  the_policy.resumed();
}

}  // namespace nv::readers
