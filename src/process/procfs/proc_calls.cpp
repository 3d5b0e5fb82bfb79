// The calls through which the program looks at itself in /proc.
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "os/files/paths.h"
#include "process/calls/calls.h"
#include "process/calls/remote_calls.h"
#include "process/memory/conversion/command_line.h"
#include "process/memory/withheld.h"
#include "process/procfs/entries.h"
#include "process/procfs/path_filter.h"
#include "process/self.h"

namespace nv::process {

NV_SHARED_STATE(Watched, watched, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

bool is_in_proc(int directory) {
  struct statfs system {};
  const long result =
      directory == AT_FDCWD ? os::sys(SYS_statfs, ".", &system) : os::sys(SYS_fstatfs, directory, &system);
  return result == 0 && system.f_type == PROC_SUPER_MAGIC;
}

bool is_worth_watching(const ProcEntry& entry) {
  return entry.needs_editing() || entry.rest.empty() || entry.rest == "comm";
}

// Such a call would refuse an absolute path, or look for it in another place.
bool is_confined_to_directory(const Call& call) {
  open_how how{};
  return call.number == SYS_openat2 && read_user(how, call[2]) &&
         (how.resolve & (RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_NO_XDEV)) != 0;
}

// The entry that a call's path or descriptor leads to, if any.
class NamedEntry : os::Pinned {
 public:
  explicit NamedEntry(const Call& call) {
    if (!may_name_proc_entry(call.number, call.arguments.data())) return;
    const bool has_directory = has_directory_argument(call.number);
    char name[256];
    if (read_user_string(name, sizeof name, call[has_directory ? 1 : 0]) < 0) return;
    const int directory = has_directory ? call.integer(0) : AT_FDCWD;
    is_descriptor_ = name[0] == '\0';
    if (name[0] != '/') {
      if (!is_in_proc(directory)) return;
      path_.add(directory == AT_FDCWD ? os::current_directory() : os::path_of(directory), "/");
    }
    entry_ = parse_proc_entry(path_.add(&name[0]).view());
  }

  explicit NamedEntry(long descriptor) : is_descriptor_(true) {
    if (!is_watched(descriptor)) return;
    const auto number = static_cast<unsigned>(descriptor);
    if (is_in_proc(static_cast<int>(number))) path_ = os::path_of(static_cast<int>(number));
    entry_ = parse_proc_entry(path_.view());
    // A worker has opened it through /proc/self, since its own entries lie among its tasks.
    if (entry_ && entry_->kind == ProcEntry::kThread && path_.view().find("/task/") == std::string_view::npos)
      entry_ = {ProcEntry::kProgram, &thread_table[kMainThread], entry_->rest, false};
    if (!entry_ || !is_worth_watching(*entry_))
      watched.descriptors[number / 64] &= ~(uint64_t{1} << number % 64);
  }

  const std::optional<ProcEntry>& entry() const { return entry_; }
  bool is_task_list() const { return entry_ && entry_->kind == ProcEntry::kTaskList; }

  // Makes the call on the path that the kernel knows. A link stays one.
  long pass_with_real_path(Call& call) const {
    if (!entry_ || is_descriptor_ || is_confined_to_directory(call)) return pass(call);
    const os::Text real =
        entry_->is_link && call.number != SYS_open && call.number != SYS_openat && call.number != SYS_openat2
            ? path_
            : entry_->real_path();
    Call changed = call;
    changed[has_directory_argument(call.number) ? 1 : 0] = os::to_word(real.c_str());
    const long result = pass(changed);
    // /proc may hide other processes, and so the first one.
    return result == -ENOENT && entry_->kind == ProcEntry::kProgram ? pass(call) : result;
  }

 private:
  os::Text path_;
  std::optional<ProcEntry> entry_;
  bool is_descriptor_ = false;
};

long answer_link(const ProcEntry& entry, long buffer, int size) {
  if (size <= 0) return -EINVAL;
  os::Text target = os::Text::of(program_id());
  if (entry.kind == ProcEntry::kThread) {
    target.add("/task/", self.thread->id());
    self.is_reusable = false;
  }
  const std::string_view part(target.c_str(), std::min<size_t>(target.view().size(), size));
  return nv_copy(at(buffer), part.data(), part.size()) ? std::ssize(part) : -EFAULT;
}

// Programs count their threads by the links to the list.
long count_links(const Call& call) {
  const size_t links = 2 + count_listed_threads();
  switch (call.number) {
    case SYS_stat:
    case SYS_lstat:
    case SYS_fstat: return write_optional(call[1] + offsetof(struct stat, st_nlink), links);
    case SYS_newfstatat: return write_optional(call[2] + offsetof(struct stat, st_nlink), links);
    case SYS_statx:
      return write_optional(call[4] + offsetof(struct statx, stx_nlink), static_cast<uint32_t>(links));
    default: return 0;
  }
}

long open_entry(Call& call) {
  if (!may_name_proc_entry(call.number, call.arguments.data())) return pass(call);
  const NamedEntry named(call);
  if (named.entry() && named.entry()->rest == "cmdline") refresh_command_line();
  const long descriptor = named.pass_with_real_path(call);
  if (named.entry() && named.entry()->rest == "comm") watched.has_opened_name = true;
  if (named.entry() && is_worth_watching(*named.entry())) watch_descriptor(descriptor);
  return descriptor;
}

}  // namespace

void watch_descriptor(long descriptor) {
  if (descriptor >= 0 && descriptor < kWatchableDescriptors)
    watched.descriptors[descriptor / 64] |= uint64_t{1} << descriptor % 64;
}

void watch_inherited_descriptors() {
  constexpr size_t kUsualLimit = 1024;
  std::fill_n(watched.descriptors, kUsualLimit / 64, ~uint64_t{0});
}

long on_open(Call& call) {
  const long descriptor = open_entry(call);
  return descriptor >= 0 && supplier != nullptr ? finish_opening(descriptor) : descriptor;
}

// The kernel lets a thread write only the names in its own process.
long on_write(Call& call) {
  const long result = pass(call);
  if (result != -EINVAL || !may_be_name(call[0])) return result;
  const NamedEntry named(call[0]);
  if (!named.entry() || named.entry()->rest != "comm") return result;
  char name[kNameSize] = {};
  if (!nv_copy(name, at(call[1]), std::min<size_t>(call[2], kNameSize - 1))) return -EFAULT;
  return name_from_gate(named.entry()->thread->id(), name) ? call[2] : -ESRCH;
}

long on_path_query(Call& call) {
  if (!may_name_proc_entry(call.number, call.arguments.data())) return pass(call);
  const NamedEntry named(call);
  if (named.entry() && named.entry()->is_link) {
    if (call.number == SYS_readlink) return answer_link(*named.entry(), call[1], call.integer(2));
    if (call.number == SYS_readlinkat) return answer_link(*named.entry(), call[2], call.integer(3));
  }
  const long result = named.pass_with_real_path(call);
  return result == 0 && named.is_task_list() ? count_links(call) : result;
}

long on_descriptor_query(Call& call) {
  if (!is_watched(call[0])) return pass(call);
  const NamedEntry named(call[0]);
  if (!named.entry() || !named.entry()->needs_editing()) return pass(call);
  if (call.number == SYS_read || call.number == SYS_pread64)
    return named.is_task_list() || named.entry()->kind == ProcEntry::kNoThread
               ? pass(call)
               : read_edited(call, *named.entry());
  if (!named.is_task_list()) return pass(call);
  if (call.number != SYS_fstat) return list_tasks(call);
  const long result = pass(call);
  return result == 0 ? count_links(call) : result;
}

}  // namespace nv::process
