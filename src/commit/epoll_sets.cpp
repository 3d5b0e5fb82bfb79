#include "commit/epoll_sets.h"

#include <sys/epoll.h>
#include <sys/stat.h>

#include "os/futex.h"
#include "os/line_reader.h"
#include "os/memory.h"
#include "process/gate/interposer.h"
#include "process/user_memory.h"

namespace nv::commit {
namespace {

struct Registration {
  uint64_t data;
  int set;
  int descriptor;
  uint64_t inode;  // 0 if it is not known.
};

// The latest ones. Nothing is ever taken back, since a descriptor too many is safe.
constexpr size_t kMostRecent = 1024;
constinit os::Lock recent_lock;
constinit std::array<Registration, kMostRecent> recent{};
constinit uint64_t registered = 0;

struct Listing {
  int set = -1;
  uint64_t registered_before = 0;
  os::Array<Registration> by_data;
  os::Array<int> found;
};
NV_PER_THREAD Listing listing;

long on_control(process::Call& call, process::Next next) {
  epoll_event event{};
  if (call.integer(1) != EPOLL_CTL_DEL && process::read_user(event, call[3])) {
    const os::Locked locked(recent_lock);
    recent[registered++ % kMostRecent] = {event.data.u64, call.integer(0), call.integer(2), 0};
  }
  return next(call);
}

uint64_t take_field(std::string_view& line, std::string_view name, int base) {
  line.remove_prefix(std::min(line.find(name), line.size()));
  line.remove_prefix(std::min(line.find_first_not_of(' ', name.size()), line.size()));
  return os::take_number(line, base);
}

void list_set(int set) {
  process::interpose({SYS_epoll_ctl}, on_control);
  {
    const os::Locked locked(recent_lock);
    listing.registered_before = registered;
  }
  listing.set = set;
  listing.by_data.clear();
  os::LineReader info(os::Text::of("/proc/thread-self/fdinfo/", set).c_str());
  while (std::optional<std::string_view> line = info.next()) {
    if (!line->starts_with("tfd:")) continue;
    const auto descriptor = static_cast<int>(take_field(*line, "tfd:", 10));
    const uint64_t data = take_field(*line, "data:", 16);
    listing.by_data.push_back({data, set, descriptor, take_field(*line, "ino:", 16)});
  }
  std::ranges::sort(listing.by_data, {}, &Registration::data);
}

// Its number may have been closed, or given to something else.
bool is_current(const Registration& registration) {
  struct stat status {};
  return os::sys(SYS_fstat, registration.descriptor, &status) == 0 &&
         (registration.inode == 0 || registration.inode == status.st_ino);
}

// Returns whether it found any.
bool look_up(int set, uint64_t data) {
  listing.found.clear();
  const auto consider = [&](const Registration& each) {
    if (each.data == data && each.set == set && std::ranges::count(listing.found, each.descriptor) == 0 &&
        is_current(each))
      listing.found.push_back(each.descriptor);
  };
  const os::Locked locked(recent_lock);
  if (listing.set != set || registered - listing.registered_before > kMostRecent) return false;
  std::for_each(std::ranges::lower_bound(listing.by_data, data, {}, &Registration::data),
                std::ranges::upper_bound(listing.by_data, data, {}, &Registration::data), consider);
  for (uint64_t each = listing.registered_before; each < registered; ++each)
    consider(recent[each % kMostRecent]);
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
