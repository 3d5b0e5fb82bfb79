#include "resume/power_cuts/recorder/calls.h"

#include <linux/fs.h>
#include <seccomp.h>
#include <sys/mman.h>

#include <map>

#include "resume/power_cuts/progress.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using nv::store::EventKind;

// Newer than the headers may be.
constexpr int kChangeModeAt2 = 452;
constexpr int kSetAttributeAt = 463;
constexpr int kRemoveAttributeAt = 466;
constexpr int kSetFileAttributes = 469;
constexpr long kNoAppend = 0x20;

constexpr long kAtPosition = -1;

class Examiner {
 public:
  Examiner(const Tracee& tracee, const fs::path& root) : tracee_(tracee), root_(root) {}

  long operator[](size_t index) const { return tracee_[index]; }
  // The argument is a descriptor, a path, or a directory that a path follows.
  std::string opened(size_t index) const { return tracee_.descriptor_path(tracee_[index]); }
  std::string path(size_t index) const { return tracee_.path(AT_FDCWD, tracee_[index]); }
  std::string path_at(size_t index) const { return tracee_.path(tracee_[index], tracee_[index + 1]); }
  long offset_behind(size_t index) const {
    return tracee_[index] == 0 ? kAtPosition : tracee_.read_word(tracee_[index]);
  }

  Outcome step() const {
    return [step = tracee_[2]](long) {
      Operation operation;
      operation.step = step;
      return operation;
    };
  }

  // The bytes are read back from the file, so it does not matter where they came from.
  Outcome write(size_t descriptor, long offset, long flags = 0) const {
    const auto file = watched(opened(descriptor));
    if (!file) return {};
    const Tracee::Position position = tracee_.position(tracee_[descriptor]);
    if ((position.flags & O_DSYNC) != 0 || (flags & (RWF_DSYNC | RWF_SYNC)) != 0) return unknown();
    uint64_t start = offset == kAtPosition ? position.offset : offset;
    if ((flags & RWF_APPEND) != 0 || ((position.flags & O_APPEND) != 0 && (flags & kNoAppend) == 0))
      start = file->status().st_size;
    return [=, tracee = tracee_](long size) -> std::optional<Operation> {
      if (size == 0) return {};
      Operation operation = changed(*file, EventKind::kWrite, start, size);
      const std::optional<std::string> bytes = file->read(start, size);
      if (!bytes && tracee.call() != SYS_pwrite64) throw std::runtime_error("a leased file cannot be read");
      operation.data += bytes ? *bytes : tracee.read_bytes(tracee[1], size);
      return operation;
    };
  }

  Outcome resize(const std::string& path, EventKind kind, uint64_t offset, uint64_t size) const {
    const auto file = watched(path);
    if (!file) return {};
    return [=](long) { return changed(*file, kind, offset, size); };
  }

  Outcome allocate() const {
    const long mode = tracee_[1];
    if (mode == FALLOC_FL_KEEP_SIZE) return plain(Operation::kAttributes, opened(0));
    if (mode != 0 && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) return unknown_on(opened(0));
    return resize(opened(0), mode == 0 ? EventKind::kGrow : EventKind::kZero, tracee_[2], tracee_[3]);
  }

  Outcome plain(Operation::Kind kind, const std::string& path, bool follows = true) const {
    const auto file = Watched::at(root_, path, follows);
    if (!file) return {};
    return [=](long) { return file->operation(kind); };
  }
  Outcome sync_all() const { return plain(Operation::kSyncAll, root_); }

  // Owners are not modelled, but giving a file the one that it has can change its mode.
  Outcome own(const std::string& path, bool follows = true) const {
    const auto file = Watched::at(root_, path, follows);
    if (!file) return {};
    return [file, before = file->status(), refuse = unknown()](long result) -> std::optional<Operation> {
      const struct stat after = file->status();
      if (after.st_uid != before.st_uid || after.st_gid != before.st_gid) return refuse(result);
      return file->operation(Operation::kAttributes);
    };
  }

  Outcome open(const std::string& path, long flags) const {
    const bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    if (!is_unnamed && access(path.c_str(), F_OK) == 0)
      return (flags & O_TRUNC) != 0 ? resize(path, EventKind::kResize, 0, 0) : Outcome();
    return [*this, is_unnamed](long descriptor) -> std::optional<Operation> {
      const auto file = watched(tracee_.descriptor_path(descriptor));
      if (!file) return {};
      Operation operation = file->operation(Operation::kCreate);
      if (!is_unnamed) operation.to = name_of(root_ / file->path());
      return operation;
    };
  }

  Outcome add_name(Operation::Kind kind, const std::string& path) const {
    const Operation::Name name = name_of(path);
    if (name.directory == 0) return {};
    return [*this, kind, path, name](long) {
      Operation operation = Watched::at(root_, path, false).value().operation(kind);
      operation.to = name;
      if (S_ISLNK(operation.mode)) operation.data = fs::read_symlink(path);
      return operation;
    };
  }

  Outcome remove(const std::string& path) const {
    const auto file = Watched::at(root_, path, false);
    if (!file) return {};
    return [file, name = name_of(path)](long) {
      Operation operation = file->operation(Operation::kRemove);
      operation.from = name;
      return operation;
    };
  }

  Outcome rename(const std::string& old_path, const std::string& new_path, long flags = 0) const {
    const Operation::Name from = name_of(old_path);
    const Operation::Name to = name_of(new_path);
    if (from.directory == 0 && to.directory == 0) return {};
    if (from.directory == 0 || to.directory == 0 || (flags & ~RENAME_NOREPLACE) != 0) return unknown();
    const auto file = Watched::at(root_, old_path, false);
    const fs::path shown = watched(fs::path(new_path).parent_path()).value().path() / to.entry;
    return [=](long) {
      Operation operation = file.value().operation(Operation::kRename);
      operation.data = std::exchange(operation.path, shown);
      operation.from = from;
      operation.to = to;
      return operation;
    };
  }

  Outcome unknown() const {
    return [call = tracee_.call()](long) -> std::optional<Operation> {
      throw std::runtime_error("what system call " + std::to_string(call) + " did cannot be modelled");
    };
  }
  Outcome unknown_on(const std::string& path) const { return watched(path) ? unknown() : Outcome(); }

 private:
  static Operation changed(const Watched& file, EventKind kind, uint64_t offset, uint64_t size) {
    Operation operation = file.operation(Operation::kContents);
    operation.set_event(kind, offset, size);
    return operation;
  }

  std::optional<Watched> watched(const std::string& path) const { return Watched::at(root_, path, true); }

  Operation::Name name_of(const fs::path& path) const {
    const auto directory = watched(path.parent_path());
    return directory ? Operation::Name{directory->status().st_ino, path.filename()} : Operation::Name();
  }

  Tracee tracee_;
  const fs::path& root_;
};

struct Rule {
  Outcome (*examine)(const Examiner& call);
  // If there are any, the call counts only if one of them holds.
  std::vector<scmp_arg_cmp> conditions = {};
};

scmp_arg_cmp has_bits(unsigned argument, scmp_datum_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, bits, bits};
}

scmp_arg_cmp equals(unsigned argument, uint32_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value};
}

std::vector<scmp_arg_cmp> may_change(unsigned flags) {
  return {has_bits(flags, O_CREAT), has_bits(flags, O_TRUNC), has_bits(flags, O_TMPFILE)};
}

bool follows(long flags) { return (flags & AT_SYMLINK_NOFOLLOW) == 0; }

using Call = const Examiner&;
constexpr auto kSet = Operation::kAttributes;
constexpr auto kCreate = Operation::kCreate;
constexpr auto kUnknown = [](Call c) { return c.unknown(); };
constexpr auto kUnknownOnPath = [](Call c) { return c.unknown_on(c.path(0)); };
constexpr auto kUnknownOnOpened = [](Call c) { return c.unknown_on(c.opened(0)); };

// Writes through a mapping show in no call. The test finds them by comparing a replay with the real files.
const std::map<long, Rule> kRules = {
    {STEP_CALL, {[](Call c) { return c.step(); }, {equals(1, STEP_CALL_TAG)}}},

    {SYS_write, {[](Call c) { return c.write(0, kAtPosition); }}},
    {SYS_writev, {[](Call c) { return c.write(0, kAtPosition); }}},
    {SYS_sendfile, {[](Call c) { return c.write(0, kAtPosition); }}},
    {SYS_pwrite64, {[](Call c) { return c.write(0, c[3]); }}},
    {SYS_pwritev, {[](Call c) { return c.write(0, c[3]); }}},
    {SYS_pwritev2, {[](Call c) { return c.write(0, c[3], c[5]); }}},
    {SYS_copy_file_range, {[](Call c) { return c.write(2, c.offset_behind(3)); }}},
    {SYS_splice, {[](Call c) { return c.write(2, c.offset_behind(3)); }}},
    {SYS_truncate, {[](Call c) { return c.resize(c.path(0), EventKind::kResize, 0, c[1]); }}},
    {SYS_ftruncate, {[](Call c) { return c.resize(c.opened(0), EventKind::kResize, 0, c[1]); }}},
    {SYS_fallocate, {[](Call c) { return c.allocate(); }}},

    {SYS_open, {[](Call c) { return c.open(c.path(0), c[1]); }, may_change(1)}},
    {SYS_openat, {[](Call c) { return c.open(c.path_at(0), c[2]); }, may_change(2)}},
    {SYS_creat, {[](Call c) { return c.open(c.path(0), O_CREAT | O_TRUNC); }}},
    {SYS_mkdir, {[](Call c) { return c.add_name(kCreate, c.path(0)); }}},
    {SYS_mkdirat, {[](Call c) { return c.add_name(kCreate, c.path_at(0)); }}},
    {SYS_mknod, {[](Call c) { return c.add_name(kCreate, c.path(0)); }}},
    {SYS_mknodat, {[](Call c) { return c.add_name(kCreate, c.path_at(0)); }}},
    {SYS_symlink, {[](Call c) { return c.add_name(kCreate, c.path(1)); }}},
    {SYS_symlinkat, {[](Call c) { return c.add_name(kCreate, c.path_at(1)); }}},
    {SYS_link, {[](Call c) { return c.add_name(Operation::kLink, c.path(1)); }}},
    {SYS_linkat, {[](Call c) { return c.add_name(Operation::kLink, c.path_at(2)); }}},
    {SYS_unlink, {[](Call c) { return c.remove(c.path(0)); }}},
    {SYS_rmdir, {[](Call c) { return c.remove(c.path(0)); }}},
    {SYS_unlinkat, {[](Call c) { return c.remove(c.path_at(0)); }}},
    {SYS_rename, {[](Call c) { return c.rename(c.path(0), c.path(1)); }}},
    {SYS_renameat, {[](Call c) { return c.rename(c.path_at(0), c.path_at(2)); }}},
    {SYS_renameat2, {[](Call c) { return c.rename(c.path_at(0), c.path_at(2), c[4]); }}},

    {SYS_chmod, {[](Call c) { return c.plain(kSet, c.path(0)); }}},
    {SYS_fchmod, {[](Call c) { return c.plain(kSet, c.opened(0)); }}},
    {SYS_fchmodat, {[](Call c) { return c.plain(kSet, c.path_at(0)); }}},
    {kChangeModeAt2, {[](Call c) { return c.plain(kSet, c.path_at(0), follows(c[3])); }}},
    {SYS_chown, {[](Call c) { return c.own(c.path(0)); }}},
    {SYS_lchown, {[](Call c) { return c.own(c.path(0), false); }}},
    {SYS_fchown, {[](Call c) { return c.own(c.opened(0)); }}},
    {SYS_fchownat, {[](Call c) { return c.own(c.path_at(0), follows(c[4])); }}},
    {SYS_utime, {[](Call c) { return c.plain(kSet, c.path(0)); }}},
    {SYS_utimes, {[](Call c) { return c.plain(kSet, c.path(0)); }}},
    {SYS_futimesat, {[](Call c) { return c.plain(kSet, c.path_at(0)); }}},
    {SYS_utimensat, {[](Call c) { return c.plain(kSet, c.path_at(0), follows(c[3])); }}},

    {SYS_fsync, {[](Call c) { return c.plain(Operation::kSync, c.opened(0)); }}},
    {SYS_fdatasync, {[](Call c) { return c.plain(Operation::kSyncData, c.opened(0)); }}},
    {SYS_syncfs, {[](Call c) { return c.plain(Operation::kSyncAll, c.opened(0)); }}},
    {SYS_sync, {[](Call c) { return c.sync_all(); }}},

    {SYS_setxattr, {kUnknownOnPath}},
    {SYS_lsetxattr, {kUnknownOnPath}},
    {SYS_fsetxattr, {kUnknownOnOpened}},
    {SYS_removexattr, {kUnknownOnPath}},
    {SYS_lremovexattr, {kUnknownOnPath}},
    {SYS_fremovexattr, {kUnknownOnOpened}},
    {SYS_ioctl,
     {kUnknownOnOpened,
      {equals(1, FICLONE), equals(1, FICLONERANGE), equals(1, FS_IOC_SETFLAGS),
       equals(1, FS_IOC_FSSETXATTR)}}},
    {SYS_msync, {kUnknown, {has_bits(2, MS_SYNC)}}},
    {SYS_openat2, {kUnknown}},
    {SYS_io_setup, {kUnknown}},
    {SYS_io_uring_setup, {kUnknown}},
    {kSetAttributeAt, {kUnknown}},
    {kRemoveAttributeAt, {kUnknown}},
    {kSetFileAttributes, {kUnknown}},
};

void check_seccomp(int result) {
  if (result < 0) throw std::system_error(-result, std::generic_category(), "seccomp");
}

}  // namespace

void stop_at_calls(bool with_files) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  for (const auto& [call, rule] : kRules) {
    if (!with_files && call != STEP_CALL) continue;
    if (rule.conditions.empty()) check_seccomp(seccomp_rule_add(filter.get(), SCMP_ACT_TRACE(0), call, 0));
    for (const scmp_arg_cmp& condition : rule.conditions)
      check_seccomp(seccomp_rule_add_array(filter.get(), SCMP_ACT_TRACE(0), call, 1, &condition));
  }
  check_seccomp(seccomp_load(filter.get()));
}

Outcome examine(const Tracee& tracee, const fs::path& root) {
  const auto rule = kRules.find(tracee.call());
  return rule == kRules.end() ? Outcome() : rule->second.examine(Examiner(tracee, root));
}

}  // namespace nvtest
