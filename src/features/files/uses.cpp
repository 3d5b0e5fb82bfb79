#include "features/files/managed_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <span>

#include "os/state.h"

namespace nv::files {
namespace {

struct Views {
  std::array<ByteRange, 1 << 16> ranges;  // As many as the kernel allows by default.
  size_t count;
};
NV_SHARED_STATE(Views, views, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::span<ByteRange> all_mapped() { return std::span(views.ranges).first(views.count); }

// Returns false if they cannot be listed.
template <class Visit>
bool for_each_descriptor(Inode inode, Visit visit) {
  const auto look_at = [&](std::string_view name) {
    const auto descriptor = static_cast<int>(os::take_number(name));
    if (name.empty() && os::next_kept_descriptor(descriptor) != descriptor &&
        Inode::of(os::status_of(descriptor)) == inode)
      visit(descriptor);
  };
  os::File directory;
  return directory.open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY) == 0 &&
         directory.for_each_entry(look_at) == 0;
}

}  // namespace

bool note_mapping(ByteRange range) {
  if (views.count == views.ranges.size()) return false;
  if (!range.empty()) views.ranges[views.count++] = range;
  return true;
}

// Each address loses one of the mappings that cover it. Which one makes no difference to is_mapped().
bool note_unmapping(ByteRange range) {
  while (!range.empty()) {
    ByteRange* first = nullptr;
    for (ByteRange& each : all_mapped()) {
      if (each.overlaps(range) && (first == nullptr || each.begin < first->begin)) first = &each;
    }
    if (first == nullptr) break;
    const ByteRange old = *first;
    if (old.begin < range.begin && old.end > range.end && views.count == views.ranges.size()) return false;
    *first = views.ranges[--views.count];
    note_mapping({old.begin, range.begin});
    note_mapping({range.end, old.end});
    range.begin = old.end;
  }
  return true;
}

bool is_mapped(ByteRange range) {
  return std::ranges::any_of(all_mapped(), [&](ByteRange each) { return each.overlaps(range); });
}

bool is_open(Inode inode) {
  bool found = false;
  return !for_each_descriptor(inode, [&](int /*descriptor*/) { found = true; }) || found;
}

OwnDescriptor::OwnDescriptor(Inode inode) {
  for_each_descriptor(inode, [&](int descriptor) {
    if ((os::sys(SYS_fcntl, descriptor, F_GETFL) & (O_ACCMODE | O_APPEND | O_DIRECT)) == O_RDWR)
      slot_.number = descriptor;
  });
  if (slot_.number < 0) return;
  file_.borrow(slot_);
  position_ = file_.call(SYS_lseek, 0, SEEK_CUR);
}

OwnDescriptor::~OwnDescriptor() {
  file_.call(SYS_lseek, position_, SEEK_SET);
  file_.forget();
}

}  // namespace nv::files
