#include "features/resume/descriptors/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include <climits>

#include "features/resume/descriptors/marks.h"
#include "os/files/status.h"
#include "process/memory/change.h"
#include "process/memory/files/held_files.h"

namespace nv::resume {
namespace {

// Where a descriptor comes from in the next run.
enum class Origin : uint8_t { kMemory, kLauncher, kDuplicate, kReopened };

struct Descriptor {
  int number;
  int flags;
  int source;  // The number that it was given as, or that of the one that it duplicates.
  Origin origin;
  uint8_t kind;  // If it is reopened: its index in kKinds.
  bool closes_on_exec;
  bool is_held;
  off_t offset;
};

struct Seen {
  int number;
  Inode inode;
  bool may_be_shared;
};

// kcmp would tell, but containers deny it. Descriptors that share an offset share their flags too.
bool share_description(const Found& found, int other) {
  if (os::sys(SYS_fcntl, other, F_GETFL) != found.flags ||
      os::sys(SYS_fcntl, found.number, F_SETFL, found.flags ^ O_NONBLOCK) != 0)
    return false;
  const bool has_followed = os::sys(SYS_fcntl, other, F_GETFL) != found.flags;
  os::sys(SYS_fcntl, found.number, F_SETFL, found.flags);
  return has_followed;
}

// Returns the earlier descriptor that this one duplicates, or -1.
int find_original(const Found& found, os::Array<Seen>& seen) {
  const bool is_held = process::is_held_descriptor(found.number);
  const bool is_duplicate = mark_of(found.number).is_duplicate;
  for (const Seen& other :
       std::span(seen.begin(), is_held || is_duplicate || S_ISREG(found.status.st_mode) ? seen.size() : 0)) {
    if (other.inode == Inode::of(found.status) && (is_held || is_duplicate || other.may_be_shared) &&
        share_description(found, other.number))
      return other.number;
  }
  seen.push_back({found.number, Inode::of(found.status), is_held});
  return -1;
}

// The size of kKinds if it is of none. O_PATH gives nothing but a name, whatever the file is.
uint8_t kind_of(const Found& found) {
  const auto collects = [&](const Kind* kind) {
    return ((found.flags & O_PATH) == 0 || kind == &kNamedFile) && kind->collects(found);
  };
  return static_cast<uint8_t>(std::ranges::find_if(kKinds, collects) - std::begin(kKinds));
}

void describe_descriptor(int number, os::Array<Seen>& seen, Description& description) {
  const Found found{number, static_cast<int>(os::sys(SYS_fcntl, number, F_GETFL)), os::status_of(number),
                    os::path_of(number)};
  Descriptor entry{number,
                   found.flags,
                   mark_of(number).given - 1,
                   Origin::kLauncher,
                   0,
                   os::sys(SYS_fcntl, number, F_GETFD) == FD_CLOEXEC,
                   process::is_held_descriptor(number),
                   os::sys(SYS_lseek, number, 0, SEEK_CUR)};
  if (number == process::memfd->number()) {
    entry.origin = Origin::kMemory;
    entry.offset = 0;
  } else if (entry.source < 0) {
    entry.source = find_original(found, seen);
    entry.origin = entry.source >= 0 ? Origin::kDuplicate : Origin::kReopened;
    if (entry.source < 0) entry.kind = kind_of(found);
  }
  if (entry.kind == std::size(kKinds) || mark_of(number).has_unseen_state)
    return description.cannot_resume(os::Text::of("descriptor ", number, " (", found.path, ")"));
  description.descriptors.put(entry);
  if (entry.origin == Origin::kMemory || entry.origin == Origin::kDuplicate) return;
  const Kind* kind = entry.origin == Origin::kReopened ? kKinds[entry.kind] : nullptr;
  if (kind != nullptr) kind->save(found, description);
  if (kind == &kNamedFile || S_ISREG(found.status.st_mode)) save_locks(found, description);
  save_owner(found, description);
}

long duplicate_anywhere(int number) { return os::sys(SYS_fcntl, number, F_DUPFD_CLOEXEC, 0); }

}  // namespace

void Description::cannot_resume(const os::Text& what) {
  is_possible = false;
  report_obstacle(what);
}

long Rebuilding::hand_out(int object) {
  return std::exchange(is_handed_out[object], true) ? duplicate_anywhere(object) : object;
}

void describe_descriptors(Description& description) {
  os::ScopedArray<int> numbers;
  if (const long result = list_descriptors(numbers); result != 0)
    return description.cannot_resume(
        os::Text::of("a job whose descriptors cannot be listed (", os::Errno{result}, ")"));
  os::ScopedArray<Seen> seen;
  for (const int number : numbers) {
    if (os::next_kept_descriptor(number) != number || process::is_held_descriptor(number))
      describe_descriptor(number, seen, description);
  }
}

int NewDescriptors::find(int number) const {
  return std::partition_point(moves_.begin(), moves_.end(),
                              [&](const Move& each) { return each.to < number; })
      ->from;
}

void NewDescriptors::rebuild(Rebuilding& rebuilding, const InheritedDescriptors& inherited,
                             const Continued& continued, rlim_t limit) {
  while (!rebuilding.descriptors.is_done()) {
    const auto entry = rebuilding.descriptors.take<Descriptor>();
    long made = 0;
    bool seeks = entry.offset > 0;
    if (entry.origin == Origin::kMemory) {
      made = rebuilding.memory.call(SYS_fcntl, F_DUPFD_CLOEXEC, 0);
    } else if (entry.origin == Origin::kDuplicate) {
      made = duplicate_anywhere(find(entry.source));
    } else if (entry.origin == Origin::kLauncher) {
      const Given* given = find_given(inherited, entry.source);
      made = given != nullptr ? duplicate_anywhere(entry.source)
                              : os::sys(SYS_open, "/dev/null", O_RDWR | O_CLOEXEC);
      const Continuation how = given != nullptr ? continued[given - inherited.data()] : Continuation::kNew;
      seeks = how == Continuation::kAtOffset;
      if (how == Continuation::kAtEnd) os::sys(SYS_lseek, made, 0, SEEK_END);
      if ((entry.flags & O_NONBLOCK) != 0)
        os::sys(SYS_fcntl, made, F_SETFL, os::sys(SYS_fcntl, made, F_GETFL) | O_NONBLOCK);
    } else {
      made = kKinds[entry.kind]->reopen(entry.flags, rebuilding);
      os::sys(SYS_fcntl, made, F_SETFL, entry.flags);
    }
    if (os::failed(made)) {
      refuse("its descriptor ", entry.number, " cannot be made again",
             made == -EMFILE ? " (see ulimit -n)" : "", ": ", os::Errno{made});
    }
    if (seeks) os::sys(SYS_lseek, made, entry.offset, SEEK_SET);
    moves_.push_back({static_cast<int>(made), entry.number, entry.closes_on_exec, entry.is_held});
  }
  move_held_below(limit);
}

// They take the highest numbers that are free, which the program is the least likely to count on.
void NewDescriptors::move_held_below(rlim_t limit) {
  os::HashMap<bool> is_taken;
  for (const Move& move : moves_) is_taken[move.to] = true;
  int number = static_cast<int>(std::min<rlim_t>(limit, INT_MAX));
  for (Move& move : moves_) {
    if (!move.is_held || std::cmp_less(move.to, limit)) continue;
    while (--number >= 0 && is_taken[number]) {
    }
    if (number < 0) refuse("its descriptors do not fit (see ulimit -n)");
    renumbering_.add(std::exchange(move.to, number), number);
  }
  std::ranges::sort(moves_, {}, &Move::to);
}

int NewDescriptors::add_spare(int descriptor) {
  if (descriptor < 0) return descriptor;
  int number = 0;
  while (static_cast<size_t>(number) < moves_.size() && moves_[number].to == number) ++number;
  moves_.push_back({descriptor, number, true, false});
  std::rotate(moves_.begin() + number, moves_.end() - 1, moves_.end());
  return number;
}

void NewDescriptors::put_in_place() const {
  os::ScopedArray<int> others;
  list_descriptors(others);
  // For each number, one more than the index of the move whose descriptor is there.
  os::HashMap<size_t> occupants;
  for (size_t index = 0; index < moves_.size(); ++index) occupants[moves_[index].from] = index + 1;
  for (Move& move : moves_) {
    long result = 0;
    if (const size_t other = move.from == move.to ? 0 : occupants[move.to]; other != 0) {
      result = moves_[other - 1].from = static_cast<int>(duplicate_anywhere(move.to));
      occupants[static_cast<unsigned>(result)] = other;
    }
    if (move.from != move.to && !os::failed(result)) {
      result = os::sys(SYS_dup2, move.from, move.to);
      occupants[move.to] = occupants[move.from] = 0;
      os::sys(SYS_close, move.from);
    }
    if (os::failed(result))
      refuse("its descriptor ", move.to, " cannot be made again (see ulimit -n): ", os::Errno{result});
    os::sys(SYS_fcntl, move.to, F_SETFD, move.closes_on_exec ? FD_CLOEXEC : 0);
  }
  for (const int number : others) {
    if (!std::ranges::binary_search(moves_, number, {}, &Move::to)) os::sys(SYS_close, number);
  }
}

void attach_to_descriptors(const Renumbering& renumbering) {
  for (Reader reader(*process::memfd, Section::kAttachments); !reader.is_done();) {
    const auto attach = reader.take<Attach>();
    attach(renumbering(reader.take<int>()), reader);
  }
}

}  // namespace nv::resume
