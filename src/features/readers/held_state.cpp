#include "features/readers/held_state.h"

#include "commit/working_copy.h"
#include "features/readers/loader.h"
#include "features/readers/options.h"
#include "runtime/store_choice.h"

namespace nv::readers {

NV_SHARED_STATE(HeldState, held_state, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

void clear(size_t offset, size_t size) {
  if (size != 0) commit::check_loading(commit::working_file->zero(ByteRange::sized(offset, size)));
}

// What the file had there may be of an earlier state, so zeros count too.
void put(std::span<const store::Page> pages, size_t offset) {
  const auto is_zero = [&](size_t page) { return os::is_zero(&pages[page], kPageSize); };
  for (size_t page = 0, end = 0; page < pages.size(); page = end) {
    const bool are_zero = is_zero(page);
    for (end = page + 1; end < pages.size() && is_zero(end) == are_zero;) ++end;
    const size_t start = offset + page * kPageSize;
    const size_t size = (end - page) * kPageSize;
    are_zero ? clear(start, size)
             : commit::check_loading(commit::working_file->write_at(&pages[page], size, start));
  }
}

}  // namespace

template <bool (HeldState::*kWork)()>
bool HeldState::run(store::Error& error) {
  run_in_first_process([] { held_state.has_succeeded_ = (held_state.*kWork)(); });
  if (!has_succeeded_) error = error_;
  return has_succeeded_;
}

// A refresh opens the store again, and the program may have changed directory by then.
bool HeldState::open(const char* path, store::Error& error) {
  const os::Locked locked(turn_);
  path_ = os::Text::of(path);
  runtime::make_absolute(path_);
  return run<&HeldState::open_here>(error);
}

bool HeldState::open_here() {
  const os::Text& replica = commit::options.settings->replica;
  const store::Place place{path_.c_str(), replica.empty() ? nullptr : replica.c_str()};
  if (!follower_->open(place, {options.snapshot.empty() ? nullptr : options.snapshot.c_str()}, error_))
    return false;
  const store::Directory& held = follower_->state().directory();
  if (held.superblock().holds_job != 0)
    return error_.set(EINVAL, "the store ", path_, " holds a job, which has no named memory to read");
  sizes = follower_->state().area_sizes();
  changes_.records.set();
  return directory_->open(held.path().c_str(), store::Access::kRead, {}, nullptr, error_);
}

void HeldState::close() {
  const os::Locked locked(turn_);
  store::Error unused;
  run<&HeldState::close_here>(unused);
}

// It keeps the turn, since the main thread may not have stopped yet.
void HeldState::close_at_exit() {
  if (turn_.try_lock()) close_here();
}

bool HeldState::close_here() {
  follower_->close();
  directory_->close();
  return true;
}

bool HeldState::advance(store::Error& error) {
  const os::Locked locked(turn_);
  is_advancing_ = true;
  const bool has_advanced = run<&HeldState::advance_here>(error);
  is_advancing_ = false;
  return has_advanced;
}

bool HeldState::advance_here() {
  store::PageRuns changed;
  if (!follower_->refresh(changed, error_)) return false;
  changes_.any = !changed.empty();
  if (!changes_.any) return true;
  changes_.records.reset();
  std::ranges::transform(sizes, follower_->state().area_sizes(), sizes.begin(), std::ranges::max);
  for (const store::PageRun& run : changed.sorted()) {
    for (size_t page = run.first; page < std::min<size_t>(run.end, changes_.records.size()); ++page)
      changes_.records[page] = true;
    const size_t area = store::area_of(run.range().begin);
    commit::reload(run.range() & ByteRange::sized(store::kAreas[area].range.begin, sizes[area]));
  }
  changes_.is_laid_out_anew = commit::finish_reloading();
  return true;
}

// Advancing reloads what has changed, within its own turn.
bool HeldState::load(ByteRange place, size_t offset, store::Error& error) {
  std::optional<os::Locked<os::Lock>> locked;
  if (!is_advancing_ || process::self.index != process::kMainThread) locked.emplace(turn_);
  place_ = place;
  offset_ = offset;
  return run<&HeldState::load_here>(error);
}

bool HeldState::load_here() {
  const store::Snapshot& state = follower_->state();
  const auto offset_at = [&](Address address) { return offset_ + (address - place_.begin); };
  std::array<uint64_t, kBufferPages> sums{};
  std::array<bool, kBufferPages> intact{};
  for (ByteRange left = place_; !left.empty();) {
    // Looking for holes costs as much as reading a few pages.
    const Address data = left.size() < sizeof buffer_
                             ? left.begin
                             : std::max(left.begin, align_down(state.next_data(left), kPageSize));
    clear(offset_at(left.begin), data - left.begin);
    const size_t count = std::min(kBufferPages, (left.end - data) / kPageSize);
    const std::span pages(buffer_.data(), count);
    if (count != 0 &&
        !state.read(store::page_of(data), pages, {sums.data(), count}, {intact.data(), count}, error_))
      return false;
    put(pages, offset_at(data));
    left.begin = data + pages.size_bytes();
  }
  return true;
}

}  // namespace nv::readers
