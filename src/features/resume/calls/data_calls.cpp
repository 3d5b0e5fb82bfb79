// The calls that change a file through a descriptor, or use a stream.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "features/resume/calls/calls.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/paths.h"
#include "features/resume/undo/changes.h"
#include "features/resume/undo/writes.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

constexpr long kAtPosition = -1;
constexpr long kNoAppend = 0x20;  // RWF_NOAPPEND, of Linux 6.9.
// These say nothing about where the bytes go.
constexpr long kOtherWriteFlags = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | 0x40 | 0x80 | 0x100;

// The bytes that a call writes, in the program's memory.
class Source {
 public:
  explicit Source(const Call& call)
      : address_(call[1]),
        count_(call[2]),
        is_vector_(call.number != SYS_write && call.number != SYS_pwrite64) {}

  size_t size() const {
    size_t size = 0;
    for_each_part([&](const iovec& part) { size += part.iov_len; });
    return size;
  }

  // Of as many bytes from their start as the range has.
  Sample sample(ByteRange range, bool is_summed) const {
    Sample sample{range, {}, {}, 0, 0};
    copy({0, sample.end_size()}, sample.head.data());
    copy({range.size() - sample.end_size(), range.size()}, sample.tail.data());
    char start[kKiB];
    const size_t size = is_summed ? std::min(range.size(), sizeof start) : 0;
    copy({0, size}, &start[0]);
    sample.add_to_sum({&start[0], size});
    return sample;
  }

 private:
  template <class Visit>
  void for_each_part(Visit visit) const {
    iovec part{at(address_), count_};
    if (!is_vector_) return visit(part);
    for (size_t i = 0; i < std::min<size_t>(count_, IOV_MAX); ++i) {
      if (process::read_user(part, static_cast<long>(address_ + i * sizeof part))) visit(part);
    }
  }

  void copy(ByteRange wanted, char* to) const {
    size_t offset = 0;
    for_each_part([&](const iovec& part) {
      const ByteRange piece = wanted & ByteRange::sized(offset, part.iov_len);
      if (!piece.empty()) {
        process::nv_copy(to + (piece.begin - wanted.begin),
                         at(address_of(part.iov_base) + piece.begin - offset), piece.size());
      }
      offset += part.iov_len;
    });
  }

  Address address_;
  size_t count_;
  bool is_vector_;
};

// Empty unless the descriptor can change a regular file.
std::optional<Subject> subject_of(int descriptor) {
  const Mark& mark = classified(descriptor);
  if (mark.use != Mark::kFile && mark.use != Mark::kAppendedFile) return std::nullopt;
  await_first_commit();
  return Subject{mark.device, mark.inode, mark.is_exclusive, descriptor, nullptr};
}

void log_unseen_change(int descriptor, const char* reason) {
  await_first_commit();
  Recording recording;
  log_unseen(recording, os::path_of(descriptor), reason, 0);
}

std::optional<Subject> subject_of_writing(int descriptor) {
  const Mark& mark = classified(descriptor);
  note_written(mark);
  if (mark.use == Mark::kDisk && !job.has_written_disk.exchange(true))
    log_unseen_change(descriptor, "it is a device");
  return subject_of(descriptor);
}

size_t position_of(int descriptor) { return std::max(os::sys(SYS_lseek, descriptor, 0, SEEK_CUR), 0L); }

size_t size_of(int descriptor) {
  struct stat status {};
  os::sys(SYS_fstat, descriptor, &status);
  return status.st_size;
}

long reshape(Call& call, Next next, const Subject& subject, ByteRange range, size_t size) {
  FileChange change(subject);
  change.reshape(range, size);
  const long result = next(call);
  change.finish();
  return result;
}

// A read that finds nothing leaves nothing to be had again.
long after_reading(int descriptor, long result) {
  if (result > 0 && mark_of(descriptor).given != 0 && classified(descriptor).use == Mark::kStream)
    note_stream_use(mark_of(descriptor).given - 1);
  return result;
}

long on_job_read(Call& call, Next next) { return after_reading(call.integer(0), next(call)); }

long on_job_write(Call& call, Next next) {
  const int descriptor = call.integer(0);
  const std::optional<Subject> subject = subject_of_writing(descriptor);
  if (!subject) return next(call);
  const long flags = call.number == SYS_pwritev2 ? call.integer(5) & ~kOtherWriteFlags : 0;
  if (flags != 0 && flags != RWF_APPEND && flags != kNoAppend)
    return reshape(call, next, *subject, {0, SIZE_MAX}, SIZE_MAX);
  const long offset = call.number == SYS_write || call.number == SYS_writev ? kAtPosition : call[3];
  const Source source(call);
  const size_t size = source.size();
  if (size == 0 || offset < kAtPosition) return next(call);

  const Mark& mark = classified(descriptor);
  const bool appends = flags == RWF_APPEND || (flags == 0 && mark.use == Mark::kAppendedFile);
  FileChange change(*subject);
  if (offset == kAtPosition) change.take_turn();
  size_t begin = offset == kAtPosition && !appends ? position_of(descriptor) : offset;
  // The launcher may share the position, and write too.
  const bool may_append = mark.given != 0 && offset == kAtPosition;
  Sample bytes = source.sample(ByteRange::sized(appends ? 0 : begin, size), appends || may_append);
  if (appends) {
    change.append(bytes);
  } else {
    change.write(bytes.range, may_append, bytes);
  }
  const long result = next(call);
  const size_t count = std::max(result, 0L);
  if (appends || may_append)
    begin = (offset == kAtPosition ? position_of(descriptor) : size_of(descriptor)) - count;
  bytes.range = ByteRange::sized(begin, count);
  change.finish(count == size ? bytes : source.sample(bytes.range, appends || may_append), count);
  return result;
}

long on_send(Call& call, Next next) {
  if (mark_of(call.integer(0)).given != 0) note_written(classified(call.integer(0)));
  return next(call);
}

// None of these can append.
long on_transfer(Call& call, Next next) {
  const bool has_offset = call.number == SYS_splice || call.number == SYS_copy_file_range;
  const int from = call.integer(call.number == SYS_sendfile ? 1 : 0);
  const int to = call.integer(call.number == SYS_sendfile ? 0 : has_offset ? 2 : 1);
  const std::optional<Subject> subject = subject_of_writing(to);
  if (!subject || classified(to).use == Mark::kAppendedFile) return after_reading(from, next(call));
  size_t offset = position_of(to);
  if (has_offset && call[3] != 0 && !process::read_user(offset, call[3])) return -EFAULT;
  FileChange change(*subject);
  change.write(ByteRange::sized(offset, call[has_offset ? 4 : 3]), false, {});
  const long result = next(call);
  change.finish({}, std::max(result, 0L));
  return after_reading(from, result);
}

long on_resize(Call& call, Next next) {
  const std::optional<Subject> subject = subject_of(call.integer(0));
  if (!subject) return next(call);
  if (call.number == SYS_ftruncate)
    return reshape(call, next, *subject, {static_cast<size_t>(call[1]), size_of(call.integer(0))}, call[1]);
  const OwnChange own({subject->device, subject->inode});
  const ByteRange range = ByteRange::sized(call[2], call[3]);
  switch (call.integer(1) & ~FALLOC_FL_KEEP_SIZE) {
    case 0: return call.integer(1) != 0 ? next(call) : reshape(call, next, *subject, {}, range.end);
    case FALLOC_FL_PUNCH_HOLE:
    case FALLOC_FL_ZERO_RANGE: return reshape(call, next, *subject, range, range.end);
    default: return reshape(call, next, *subject, {range.begin, SIZE_MAX}, SIZE_MAX);
  }
}

// The mapping can be made writable, and be moved along the file, without another word.
long on_job_mmap(Call& call, Next next) {
  if ((call[3] & MAP_ANONYMOUS) == 0 && (call[3] & MAP_TYPE) != MAP_PRIVATE) {
    if (const std::optional<Subject> subject = subject_of(call.integer(4))) before_mapping(*subject);
  }
  return next(call);
}

bool only_asks(uint32_t request) {
  constexpr uint32_t kMapExtents = 0xc020660b;  // FS_IOC_FIEMAP
  return _IOC_TYPE(request) == 'T' || _IOC_DIR(request) == _IOC_READ || request == FIBMAP ||
         request == FIGETBSZ || request == kMapExtents || request == FIDEDUPERANGE;
}

// Those of ext4, XFS and F2FS that change a second file, which only their argument names.
bool changes_two_files(uint32_t request) {
  constexpr std::pair<uint32_t, uint32_t> kRequests[] = {
      {'f', 15}, {'X', 109}, {'X', 129}, {'X', 131}, {0xf5, 9}};
  return std::ranges::count(kRequests, std::pair{_IOC_TYPE(request), _IOC_NR(request)}) != 0;
}

// One that is not known may change all of the file, as FICLONE does.
long on_job_ioctl(Call& call, Next next) {
  const int descriptor = call.integer(0);
  const auto request = static_cast<uint32_t>(call[1]);
  struct stat status {};
  if (only_asks(request) || os::sys(SYS_fstat, descriptor, &status) != 0 ||
      !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
    return next(call);
  if (changes_two_files(request)) return -EOPNOTSUPP;
  if (request == FS_IOC_SETFLAGS || request == FS_IOC_FSSETXATTR) {
    await_first_commit();
    const Logged logged = before_changing(name_of_open(descriptor), Attribute::kInodeFlags);
    return logged.finish(next(call));
  }
  if (const std::optional<Subject> subject = subject_of_writing(descriptor))
    return reshape(call, next, *subject, {0, SIZE_MAX}, SIZE_MAX);
  const long result = next(call);
  if (S_ISDIR(status.st_mode) && _IOC_DIR(request) == _IOC_WRITE && !os::failed(result))
    log_unseen_change(descriptor, "it was made by an ioctl on that directory");
  return result;
}

}  // namespace

void watch_data_calls() {
  using process::interpose;
  interpose({SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2}, on_job_write);
  interpose({SYS_sendfile, SYS_splice, SYS_tee, SYS_copy_file_range}, on_transfer);
  interpose({SYS_ftruncate, SYS_fallocate}, on_resize);
  interpose({SYS_mmap}, on_job_mmap);
  interpose({SYS_ioctl}, on_job_ioctl);
  if (std::ranges::count(job.inherited, Given::kStream, &Given::kind) == 0) return;
  interpose(
      {SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg},
      on_job_read);
  interpose({SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_vmsplice}, on_send);
}

}  // namespace nv::resume
