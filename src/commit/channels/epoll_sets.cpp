#include "commit/channels/epoll_sets.h"

#include <sys/epoll.h>

#include "os/files/proc.h"
#include "os/futex.h"
#include "os/memory.h"
#include "os/state.h"
#include "process/gate/interposer.h"
#include "process/user_memory.h"

namespace nv::commit {
namespace {

struct Registration {
  int set;
  os::EpollMember member;
};

// The latest ones. Nothing is ever taken back, since a descriptor too many is safe.
constexpr size_t kMostRecent = 1024;
struct Registrations {
  os::Lock lock;
  std::array<Registration, kMostRecent> recent{};
  uint64_t count = 0;
};
NV_SHARED_STATE(Registrations, registrations, /*fork=*/os::kKept, /*resume=*/os::kKept);

struct Listing {
  int set = -1;
  uint64_t registered_before = 0;
  os::Array<os::EpollMember> by_data;
  os::Array<int> found;
};
NV_THREAD_STATE(Listing, listing, /*fork=*/os::kReset, /*resume=*/os::kKept);

long on_control(process::Call& call, process::Next next) {
  epoll_event event{};
  if (call.integer(1) != EPOLL_CTL_DEL && process::read_user(event, call[3])) {
    const os::Locked locked(registrations.lock);
    registrations.recent[registrations.count++ % kMostRecent] = {
        call.integer(0), {call.integer(2), event.events, event.data.u64, 0}};
  }
  return next(call);
}

void list_set(int set) {
  process::interpose({SYS_epoll_ctl}, on_control);
  {
    const os::Locked locked(registrations.lock);
    listing.registered_before = registrations.count;
  }
  listing.set = set;
  listing.by_data.clear();
  os::list_epoll_set(set, listing.by_data);
  std::ranges::sort(listing.by_data, {}, &os::EpollMember::data);
}

// Returns whether it found any.
bool look_up(int set, uint64_t data) {
  listing.found.clear();
  const auto consider = [&](const os::EpollMember& each) {
    if (each.data == data && std::ranges::count(listing.found, each.descriptor) == 0 && each.is_current())
      listing.found.push_back(each.descriptor);
  };
  const os::Locked locked(registrations.lock);
  if (listing.set != set || registrations.count - listing.registered_before > kMostRecent) return false;
  std::for_each(std::ranges::lower_bound(listing.by_data, data, {}, &os::EpollMember::data),
                std::ranges::upper_bound(listing.by_data, data, {}, &os::EpollMember::data), consider);
  for (uint64_t each = listing.registered_before; each < registrations.count; ++each) {
    if (const Registration& added = registrations.recent[each % kMostRecent]; added.set == set)
      consider(added.member);
  }
  return !listing.found.empty();
}

}  // namespace

std::span<const int> find_in_epoll_set(int set, uint64_t data) {
  if (!look_up(set, data)) {
    list_set(set);
    look_up(set, data);
  }
  return {listing.found.begin(), listing.found.size()};
}

void forget_epoll_sets() { listing = {}; }

}  // namespace nv::commit
