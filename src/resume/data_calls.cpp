// The calls that change a file through a descriptor, use a stream, or copy descriptors.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "process/calls/clock_shift.h"
#include "process/calls/replacing.h"
#include "process/user_memory.h"
#include "resume/calls.h"
#include "resume/changes.h"
#include "resume/committer.h"
#include "resume/marks.h"
#include "resume/paths.h"

namespace nv::resume {
namespace {

constexpr long kAtPosition = -1;

void prepare_to_change(int descriptor, ByteRange range) {
  const Mark& mark = classified(descriptor);
  if (mark.use != Mark::kFile && mark.use != Mark::kAppendedFile) return;
  await_first_commit();
  struct stat status {};
  if (!may_write_freely(mark.device, mark.inode, range.begin) && os::sys(SYS_fstat, descriptor, &status) == 0)
    before_writing(os::path_of(descriptor), status, range);
}

void prepare_to_write(int descriptor, long offset, size_t size) {
  const Mark& mark = classified(descriptor);
  if (mark.use == Mark::kStream) return note_stream_use(mark.given - 1);
  if (mark.use == Mark::kAppendedFile) return prepare_to_change(descriptor, {SIZE_MAX, SIZE_MAX});
  if (mark.use != Mark::kFile) return;
  prepare_to_change(
      descriptor,
      ByteRange::sized(offset == kAtPosition ? os::sys(SYS_lseek, descriptor, 0, SEEK_CUR) : offset, size));
}

// A read that finds nothing leaves nothing to be had again.
long after_reading(int descriptor, long result) {
  if (result > 0 && mark_of(descriptor).given != 0 && classified(descriptor).use == Mark::kStream)
    note_stream_use(mark_of(descriptor).given - 1);
  return result;
}

long on_job_read(Call& call, Next next) { return after_reading(call.integer(0), next(call)); }

long on_job_write(Call& call, Next next) {
  prepare_to_write(call.integer(0), call.number == SYS_pwrite64 ? call[3] : kAtPosition, call[2]);
  return next(call);
}

long on_vector_write(Call& call, Next next) {
  size_t size = 0;
  iovec part{};
  for (long i = 0;
       i < std::min<long>(call[2], IOV_MAX) && process::read_user(part, call[1] + i * long{sizeof part}); ++i)
    size += part.iov_len;
  prepare_to_write(call.integer(0), call.number == SYS_writev ? kAtPosition : call[3], size);
  return next(call);
}

long on_send(Call& call, Next next) {
  if (mark_of(call.integer(0)).given != 0) prepare_to_write(call.integer(0), kAtPosition, 0);
  return next(call);
}

long on_transfer(Call& call, Next next) {
  const bool has_offset = call.number == SYS_splice || call.number == SYS_copy_file_range;
  const int from = call.integer(call.number == SYS_sendfile ? 1 : 0);
  const int to = call.integer(call.number == SYS_sendfile ? 0 : has_offset ? 2 : 1);
  long offset = kAtPosition;
  if (has_offset && call[3] != 0 && !process::read_user(offset, call[3])) return -EFAULT;
  prepare_to_write(to, offset, call[has_offset ? 4 : 3]);
  return after_reading(from, next(call));
}

long on_resize(Call& call, Next next) {
  const bool only_allocates = call.number == SYS_fallocate && (call[1] & ~FALLOC_FL_KEEP_SIZE) == 0;
  const size_t from = only_allocates ? SIZE_MAX : call[call.number == SYS_fallocate ? 2 : 1];
  prepare_to_change(call.integer(0), {from, SIZE_MAX});
  return next(call);
}

// The mapping can be made writable, and be moved along the file, without another word.
long on_job_mmap(Call& call, Next next) {
  if ((call[3] & MAP_ANONYMOUS) == 0 && (call[3] & MAP_TYPE) != MAP_PRIVATE)
    prepare_to_change(call.integer(4), {0, SIZE_MAX});
  return next(call);
}

long on_job_close(Call& call, Next next) {
  const auto first = static_cast<unsigned>(call[0]);
  const auto last = static_cast<unsigned>(call[call.number == SYS_close ? 0 : 1]);
  const bool closes = call.number == SYS_close || (call[2] & CLOSE_RANGE_CLOEXEC) == 0;
  for (size_t number = first; closes && number <= last && number < used_marks().size(); ++number)
    used_marks()[number] = {};
  return next(call);
}

long on_job_dup(Call& call, Next next) {
  const int original = call.integer(0);
  const bool controls = call.number == SYS_fcntl;
  const int command = call.integer(1);
  const long result = next(call);
  if (result < 0) return result;
  if (controls && command == F_SETFL) {
    for (Mark& mark : used_marks()) mark.use = mark.use == Mark::kAppendedFile ? Mark::kUnknown : mark.use;
  } else if (!controls || command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
    mark_of(original).is_duplicate = true;
    mark_of(static_cast<int>(result)) = Mark(mark_of(original));
  }
  return result;
}

long on_socketpair(Call& call, Next next) {
  static constinit std::atomic<uint32_t> pairs{0};
  const long result = next(call);
  if (std::array<int, 2> ends{}; result == 0 && process::read_user(ends, call[3])) {
    const uint32_t pair = ++pairs;
    for (const uint32_t end : {0, 1}) mark_of(ends[end]) = {Mark::kHarmless, false, 0, 2 * pair + end, 0, 0};
  }
  return result;
}

// Otherwise the connections that a killed run had accepted would keep the next from its port for a minute.
long on_listen(Call& call, Next next) {
  const long result = next(call);
  const int on = 1;
  if (result == 0) os::sys(SYS_setsockopt, call[0], SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return result;
}

long on_timerfd_settime(Call& call, Next next) {
  itimerspec setting{};
  if ((call[1] & TIMER_ABSTIME) == 0 || !process::read_user(setting, call[2])) return next(call);
  process::for_each_fact(call.integer(0), "clockid:", [&](std::string_view text) {
    setting.it_value =
        process::to_real_time(static_cast<clockid_t>(process::take_field(text, 10)), setting.it_value);
  });
  call[2] = os::to_word(&setting);
  return next(call);
}

}  // namespace

void watch_data_calls() {
  using process::interpose;
  interpose({SYS_write, SYS_pwrite64}, on_job_write);
  interpose({SYS_writev, SYS_pwritev, SYS_pwritev2}, on_vector_write);
  interpose({SYS_sendfile, SYS_splice, SYS_tee, SYS_copy_file_range}, on_transfer);
  interpose({SYS_ftruncate, SYS_fallocate}, on_resize);
  interpose({SYS_mmap}, on_job_mmap);
  interpose({SYS_close, SYS_close_range}, on_job_close);
  interpose({SYS_dup, SYS_dup2, SYS_dup3, SYS_fcntl}, on_job_dup);
  interpose({SYS_socketpair}, on_socketpair);
  interpose({SYS_listen}, on_listen);
  if (os::monotonic_shift != 0ns) interpose({SYS_timerfd_settime}, on_timerfd_settime);
  if (std::ranges::count(job.gifts, Given::kStream, &Given::kind) == 0) return;
  interpose(
      {SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg},
      on_job_read);
  interpose({SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_vmsplice}, on_send);
}

}  // namespace nv::resume
