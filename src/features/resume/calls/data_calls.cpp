// The operations that change a file's contents, or use a stream.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "features/resume/calls/calls.h"
#include "features/resume/calls/path_argument.h"
#include "features/resume/committer.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/paths.h"
#include "features/resume/undo/writes.h"
#include "os/files/status.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

// The bytes that a call writes, in the program's memory.
class Source {
 public:
  explicit Source(const FileOperation& operation) : operation_(operation) {}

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
    for (size_t i = 0; i < std::min<size_t>(operation_.part_count(), IOV_MAX); ++i) {
      if (const std::optional<iovec> part = operation_.part(i)) visit(*part);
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

  const FileOperation& operation_;
};

// Empty unless the descriptor can change a regular file.
std::optional<Subject> subject_of(int descriptor) {
  const Mark& mark = classified(descriptor);
  if (mark.use != Mark::kFile && mark.use != Mark::kAppendedFile) return std::nullopt;
  await_first_commit();
  return Subject{mark.inode, mark.is_exclusive, descriptor, nullptr};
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

size_t size_of(int descriptor) { return os::status_of(descriptor).st_size; }

// A read that finds nothing leaves nothing to be had again.
long after_reading(int descriptor, long result) {
  if (result > 0 && mark_of(descriptor).given != 0 && classified(descriptor).use == Mark::kStream)
    note_stream_use(mark_of(descriptor).given - 1);
  return result;
}

long on_job_read(FileOperation& operation) {
  return after_reading(operation.file.descriptor, operation.proceed());
}

long on_job_write(FileOperation& operation) {
  const int descriptor = operation.file.descriptor;
  const std::optional<Subject> subject = subject_of_writing(descriptor);
  if (!subject) return operation.proceed();
  const Mark& mark = classified(descriptor);
  const std::optional<bool> placement = operation.appends(mark.use == Mark::kAppendedFile);
  if (!placement) return reshape(operation, *subject, {0, SIZE_MAX}, SIZE_MAX);
  const Source source(operation);
  const size_t size = source.size();
  if (size == 0 || operation.offset.value_or(0) < 0) return operation.proceed();

  const bool appends = *placement;
  const bool is_at_position = !operation.offset;
  FileChange change(*subject);
  if (is_at_position) change.take_turn();
  size_t begin = is_at_position && !appends ? position_of(descriptor) : operation.offset.value_or(0);
  // The launcher may share the position, and write too.
  const bool may_append = mark.given != 0 && is_at_position;
  Sample bytes = source.sample(ByteRange::sized(appends ? 0 : begin, size), appends || may_append);
  if (appends) {
    change.append(bytes);
  } else {
    change.write(bytes.range, may_append, bytes);
  }
  const long result = operation.proceed();
  const size_t count = std::max(result, 0L);
  if (appends || may_append) begin = (is_at_position ? position_of(descriptor) : size_of(descriptor)) - count;
  bytes.range = ByteRange::sized(begin, count);
  change.finish(count == size ? bytes : source.sample(bytes.range, appends || may_append), count);
  return result;
}

long on_send(FileOperation& operation) {
  if (mark_of(operation.file.descriptor).given != 0) note_written(classified(operation.file.descriptor));
  return operation.proceed();
}

// None of these can append.
long on_transfer(FileOperation& operation) {
  const int from = operation.source.descriptor;
  const int to = operation.file.descriptor;
  const std::optional<Subject> subject = subject_of_writing(to);
  if (!subject || classified(to).use == Mark::kAppendedFile) return after_reading(from, operation.proceed());
  FileChange change(*subject);
  change.write(ByteRange::sized(operation.offset.value_or(position_of(to)), operation.size), false, {});
  const long result = operation.proceed();
  change.finish({}, std::max(result, 0L));
  return after_reading(from, result);
}

long resize_named(const FileOperation& operation) {
  const PathArgument path(operation.file);
  struct stat status {};
  const os::Text name = path.writable_file(status);
  if (name.empty() || operation.size < 0) return operation.proceed();
  await_first_commit();
  const size_t size = operation.size;
  return reshape(operation, Subject::at(name, status, false), {size, static_cast<size_t>(status.st_size)},
                 size);
}

long on_resize(FileOperation& operation) {
  if (operation.file.path != nullptr) return resize_named(operation);
  const std::optional<Subject> subject = subject_of(operation.file.descriptor);
  const size_t size = operation.size;
  return subject ? reshape(operation, *subject, {size, size_of(subject->descriptor)}, size)
                 : operation.proceed();
}

long on_allocate(FileOperation& operation) {
  const std::optional<Subject> subject = subject_of(operation.file.descriptor);
  if (!subject) return operation.proceed();
  const OwnChange own(subject->inode);
  const ByteRange range = ByteRange::sized(*operation.offset, operation.size);
  switch (operation.flags & ~FALLOC_FL_KEEP_SIZE) {
    case 0: return operation.flags != 0 ? operation.proceed() : reshape(operation, *subject, {}, range.end);
    case FALLOC_FL_PUNCH_HOLE:
    case FALLOC_FL_ZERO_RANGE: return reshape(operation, *subject, range, range.end);
    default: return reshape(operation, *subject, {range.begin, SIZE_MAX}, SIZE_MAX);
  }
}

long on_alter(FileOperation& operation) {
  const int descriptor = operation.file.descriptor;
  const mode_t mode = os::status_of(descriptor).st_mode;
  if (const std::optional<Subject> subject = S_ISREG(mode) ? subject_of_writing(descriptor) : std::nullopt)
    return reshape(operation, *subject, {0, SIZE_MAX}, SIZE_MAX);
  const long result = operation.proceed();
  if (S_ISDIR(mode) && _IOC_DIR(static_cast<uint32_t>(operation.flags)) == _IOC_WRITE && !os::failed(result))
    log_unseen_change(descriptor, "it was made by an ioctl on that directory");
  return result;
}

long on_swap_blocks(FileOperation& operation) {
  return is_file_or_directory(operation.file.descriptor) ? -EOPNOTSUPP : operation.proceed();
}

}  // namespace

bool is_file_or_directory(int descriptor) {
  const mode_t mode = os::status_of(descriptor).st_mode;
  return S_ISREG(mode) || S_ISDIR(mode);
}

long reshape(const FileOperation& operation, const Subject& subject, ByteRange range, size_t size) {
  FileChange change(subject);
  change.reshape(range, size);
  const long result = operation.proceed();
  change.finish();
  return result;
}

void watch_data_calls() {
  using enum FileOperation::Kind;
  handle_file_operations({kWrite}, on_job_write);
  handle_file_operations({kTransfer}, on_transfer);
  handle_file_operations({kResize}, on_resize);
  handle_file_operations({kAllocate}, on_allocate);
  watch_mapping_calls();
  handle_file_operations({kAlter}, on_alter);
  handle_file_operations({kSwapBlocks}, on_swap_blocks);
  if (std::ranges::count(job.inherited, Given::kStream, &Given::kind) == 0) return;
  handle_file_operations({kRead, kReceive}, on_job_read);
  handle_file_operations({kSend}, on_send);
}

}  // namespace nv::resume
