// What a descriptor of any kind may have besides: locks, and an owner that gets its signals.
#include <sys/file.h>

#include "features/resume/calls/calls.h"
#include "features/resume/descriptors/kinds.h"
#include "features/resume/job.h"
#include "process/threads.h"

namespace nv::resume {
namespace {

struct Lock {
  int command;  // For fcntl, or 0 for flock.
  struct flock region;
};

// Who gets a signal when the descriptor is ready, and which.
struct Owner {
  f_owner_ex owner;
  long signal;
  long flags;
};

std::string_view take_word(std::string_view& text) {
  text = os::trimmed(text);
  return os::take_until(text, ' ');
}

// The threads of a run that has just been killed may have yet to let go.
void attach_lock(int descriptor, Lock lock) {
  const int kind = lock.region.l_type == F_WRLCK ? LOCK_EX : LOCK_SH;
  for (const Duration deadline = os::now() + settings->wait;; os::sleep_for(1ms)) {
    const long result = lock.command == 0 ? os::sys(SYS_flock, descriptor, kind | LOCK_NB)
                                          : os::sys(SYS_fcntl, descriptor, lock.command, &lock.region);
    if (result == 0) return;
    if (os::now() >= deadline)
      refuse("its lock on ", os::path_of(descriptor), " cannot be taken again: ", os::Errno{result});
  }
}

void attach_owner(int descriptor, Owner saved) {
  saved.owner.pid = saved.owner.type == F_OWNER_PGRP ? static_cast<pid_t>(os::sys(SYS_getpgid, 0))
                                                     : real_pid(saved.owner.pid);
  os::sys(SYS_fcntl, descriptor, F_SETFL, saved.flags);
  os::sys(SYS_fcntl, descriptor, F_SETOWN_EX, &saved.owner);
  os::sys(SYS_fcntl, descriptor, F_SETSIG, saved.signal);
}

}  // namespace

// A line is like "1: POSIX  ADVISORY  WRITE 123 08:01:456 0 EOF".
void save_locks(const Found& found, Description& description) {
  os::for_each_fact(found.number, "lock:", [&](std::string_view text) {
    std::array<std::string_view, 8> words;
    for (std::string_view& word : words) word = take_word(text);
    if (words[1] == "LEASE") return description.cannot_resume(os::Text::of("the lease on ", found.path));
    Lock lock{words[1] == "FLOCK" ? 0 : words[1] == "POSIX" ? F_SETLK : F_OFD_SETLK, {}};
    lock.region.l_type = words[3] == "WRITE" ? F_WRLCK : F_RDLCK;
    lock.region.l_start = static_cast<off_t>(os::take_number(words[6]));
    if (words[7] != "EOF")
      lock.region.l_len = static_cast<off_t>(os::take_number(words[7])) + 1 - lock.region.l_start;
    description.attach_later<attach_lock>(found.number, lock);
  });
}

// The owner is kept by the id that the program has for it.
void save_owner(const Found& found, Description& description) {
  Owner saved{{}, os::sys(SYS_fcntl, found.number, F_GETSIG), found.flags};
  if (os::sys(SYS_fcntl, found.number, F_GETOWN_EX, &saved.owner) != 0 ||
      (saved.owner.pid == 0 && saved.signal == 0))
    return;
  const process::Thread* thread = process::find_live_thread(saved.owner.pid);
  if (saved.owner.type != F_OWNER_PGRP) saved.owner.pid = thread != nullptr ? thread->id() : 0;
  description.attach_later<attach_owner>(found.number, saved);
}

}  // namespace nv::resume
