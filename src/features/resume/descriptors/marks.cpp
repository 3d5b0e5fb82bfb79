#include "features/resume/descriptors/marks.h"

#include <fcntl.h>
#include <unistd.h>

#include "features/resume/paths.h"
#include "os/atomic.h"
#include "os/files/file.h"
#include "os/files/status.h"

namespace nv::resume {
namespace {

struct Marks {
  std::array<Mark, 65536> table{};
  std::atomic<size_t> used{0};
};

// The files may have other numbers, and the launcher may have given others.
void forget_uses() {
  for (Mark& mark : used_marks()) mark.use = Mark::kUnknown;
}

NV_SHARED_STATE(Marks, marks, /*fork=*/os::kKept, /*resume=*/forget_uses);
NV_THREAD_STATE(Mark, spare_mark, /*fork=*/os::kKept, /*resume=*/os::kKept);

Given describe_given(int number) {
  const struct stat status = os::status_of(number);
  const long flags = os::sys(SYS_fcntl, number, F_GETFL);
  const os::Text path = os::path_of(number);
  const bool is_file = S_ISREG(status.st_mode) && is_named(path, status);
  const bool is_device = S_ISCHR(status.st_mode) || S_ISDIR(status.st_mode);
  return {is_file     ? Given::kFile
          : is_device ? Given::kDevice
                      : Given::kStream,
          (flags & O_ACCMODE) != O_RDONLY,
          (flags & O_APPEND) != 0,
          number,
          Inode::of(status),
          false,
          portable(path.view())};
}

}  // namespace

Mark& mark_of(int descriptor) {
  const auto index = static_cast<size_t>(descriptor);
  if (index >= marks.table.size()) return spare_mark = {};
  os::raise_to(marks.used, index + 1);
  return marks.table[index];
}

std::span<Mark> used_marks() { return {marks.table.data(), marks.used.load()}; }

const Mark& classified(int descriptor) {
  Mark& mark = mark_of(descriptor);
  struct stat status {};
  if (mark.use != Mark::kUnknown || os::sys(SYS_fstat, descriptor, &status) != 0) return mark;
  const Given* given = find_given(job.inherited, mark.given - 1);
  const long flags = os::sys(SYS_fcntl, descriptor, F_GETFL);
  mark.inode = Inode::of(status);
  if (given != nullptr && given->kind == Given::kStream) {
    mark.use = Mark::kStream;
  } else if (S_ISBLK(status.st_mode)) {
    mark.use = Mark::kDisk;
  } else if (!S_ISREG(status.st_mode) || (flags & O_ACCMODE) == O_RDONLY ||
             is_synthetic(os::path_of(descriptor).view())) {
    mark.use = Mark::kHarmless;
  } else {
    mark.use = (flags & O_APPEND) != 0 ? Mark::kAppendedFile : Mark::kFile;
  }
  return mark;
}

long list_descriptors(os::Array<int>& numbers) {
  os::File directory;
  if (const long result = directory.open("/proc/self/fd", O_RDONLY | O_DIRECTORY); result != 0) return result;
  const int own = directory.number();
  return directory.for_each_entry([&](std::string_view name) {
    const int number = name.starts_with('.') ? own : static_cast<int>(os::take_number(name));
    if (number != own) numbers.push_back(number);
  });
}

void survey_inherited(InheritedDescriptors& inherited) {
  os::ScopedArray<int> numbers;
  list_descriptors(numbers);
  size_t count = 0;
  for (const int number : numbers) {
    // Whatever closes on exec was opened since, by a library's constructor or by the runtime.
    if (os::sys(SYS_fcntl, number, F_GETFD) != 0) continue;
    if (count == inherited.size())
      os::fatal("a job can be given at most ", inherited.size(), " open descriptors");
    inherited[count++] = describe_given(number);
  }
}

void mark_inherited() {
  for (const Given& given : job.inherited) {
    if (given.kind != Given::kClosed) mark_of(given.number).given = static_cast<uint16_t>(given.number + 1);
  }
}

const Given* find_given(const InheritedDescriptors& inherited, int number) {
  const auto* found = std::ranges::find_if(
      inherited, [&](const Given& each) { return each.kind != Given::kClosed && each.number == number; });
  return found == inherited.end() ? nullptr : found;
}

bool mark_if_given(int descriptor, const struct stat& status) {
  for (const Given& given : job.inherited) {
    const bool is_terminal = given.path.view().starts_with("/dev/pts/");
    if ((given.kind != Given::kStream && !is_terminal) || given.inode != Inode::of(status)) continue;
    mark_of(descriptor).given = static_cast<uint16_t>(given.number + 1);
    return true;
  }
  return false;
}

void note_written(const Mark& mark) {
  if (mark.given == 0) return;
  if (mark.use == Mark::kStream) return note_stream_use(mark.given - 1);
  for (Given& given : job.inherited) {
    if (given.kind != Given::kClosed && given.number == mark.given - 1) given.is_used = true;
  }
}

// Nobody expects diagnostics to be exact.
void note_stream_use(int given_number) {
  if (given_number == STDERR_FILENO || job.is_blocked) return;
  const os::Text name = given_number == STDIN_FILENO    ? os::Text::of("standard input")
                        : given_number == STDOUT_FILENO ? os::Text::of("standard output")
                                                        : os::Text::of("descriptor ", given_number);
  block(os::Text::of(name, " is a pipe or the like from outside (",
                     find_given(job.inherited, given_number)->path, "), which cannot be resumed",
                     given_number == STDOUT_FILENO ? " (see --output)" : ""));
}

}  // namespace nv::resume
