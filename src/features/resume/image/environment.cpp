#include "features/resume/image/environment.h"

#include <linux/prctl.h>
#include <unistd.h>

#include "features/resume/descriptors/marks.h"
#include "features/resume/paths.h"
#include "os/files/status.h"
#include "process/memory/change.h"

namespace nv::resume {

NV_SHARED_STATE(arch::CpuFeatures, first_cpu, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

os::Text name_of(const Given& given) {
  constexpr const char* kNames[] = {"standard input", "standard output", "standard error"};
  return given.number < std::ssize(kNames) ? os::Text::of("its ", kNames[given.number])
                                           : os::Text::of("its descriptor ", given.number);
}

void refuse_lesser_cpu(const arch::CpuFeatures& wanted) {
  std::array<const char*, arch::kMostCpuFeatures> names{};
  os::Text lacking;
  const arch::CpuFeatures offered = arch::cpu_features();
  for (const char* name : arch::name_lacking(wanted, offered, names))
    lacking.add(lacking.empty() ? "" : ", ", name);
  if (!lacking.empty()) refuse("this CPU lacks ", lacking, ", which the job may be using");
}

}  // namespace

void Environment::describe(Description& description) {
  Facts facts{
      first_cpu, {}, job.changed_limits, {}, os::sys(SYS_umask, 0), os::sys(SYS_prctl, PR_GET_DUMPABLE), 0};
  os::sys(SYS_prctl, PR_GET_CHILD_SUBREAPER, &facts.is_subreaper);
  os::sys(SYS_umask, facts.umask);
  for (size_t resource = 0; resource < facts.limits.size(); ++resource) {
    if ((facts.changed_limits >> resource & 1) != 0)
      os::sys(SYS_getrlimit, resource, &facts.limits[resource]);
  }
  for (const Given& given : job.inherited) {
    if (given.kind != Given::kFile) continue;
    const os::Text path = located(given.path.view());
    const struct stat status = os::status_at(path.c_str());
    const bool is_there = status.st_mode != 0 && status.st_ino == given.inode.number;
    facts.given_files[&given - job.inherited.data()] = {
        is_there, status.st_size, os::to_duration(status.st_mtim), output_at(path, status)};
    if (is_there && !given.writes) require_input(path, status);
  }
  const os::Text directory = os::current_directory();
  if (directory.empty()) description.cannot_resume(os::Text::of("a working directory that has been removed"));
  Writer writer(Section::kEnvironment);
  writer.put(facts);
  writer.put_bytes(portable(directory.view()).view());
}

Environment::Environment(const os::File& memory) {
  Reader reader(memory, Section::kEnvironment);
  facts_ = reader.take<Facts>();
  directory_ = located(reader.take_bytes());
}

Continued Environment::check(const InheritedDescriptors& former, InheritedDescriptors& inherited,
                             Rollback& rollback) const {
  refuse_lesser_cpu(facts_.cpu);
  Continued continued{};
  for (const Given& old : former) {
    if (old.kind != Given::kFile) continue;
    GivenFile file = facts_.given_files[&old - former.data()];
    file.output.has_written |= old.is_used;
    const Given* given = find_given(inherited, old.number);
    const bool is_same =
        given != nullptr && given->kind == Given::kFile && given->path.view() == old.path.view();
    const os::Text path = located(old.path.view());
    if (is_same && (!old.writes || (file.is_there && file.output.is_kept_in(path, file.size)))) {
      const bool is_log = old.writes && file.output.is_only_appended();
      continued[given - inherited.data()] = is_log ? Continuation::kAtEnd : Continuation::kAtOffset;
      inherited[given - inherited.data()].is_used = old.is_used;
      if (old.writes) rollback.add_output(old.path.view(), file.size, file.modified, false, false);
    } else if (old.number != STDERR_FILENO && (!old.writes || old.is_used)) {
      if (!is_same) refuse(name_of(old), " was ", path, ", and is not now");
      refuse(name_of(old), ", ", path,
             ", has lost what the job had written (the shell's > empties it; use >> or --output)");
    }
  }
  for (const Given& old : former) {
    if (old.kind == Given::kFile && old.writes) rollback.treat(old.path.view(), Treatment::kLeftAlone);
  }
  // An earlier run's log keeps what that run wrote.
  for (const Given& given : inherited) {
    if (continued[&given - inherited.data()] == Continuation::kNew || !given.writes) continue;
    if (given.number != STDERR_FILENO || rollback.treatment_of(given.path.view()) == Treatment::kLeftAlone)
      rollback.treat(given.path.view(),
                     given.number == STDERR_FILENO ? Treatment::kDiagnostics : Treatment::kUsual);
  }
  return continued;
}

void Environment::restore_controls() {
  const Facts facts = Reader(*process::memfd, Section::kEnvironment).take<Facts>();
  if (facts.is_dumpable == 0) os::sys(SYS_prctl, PR_SET_DUMPABLE, 0);
  if (facts.is_subreaper != 0) os::sys(SYS_prctl, PR_SET_CHILD_SUBREAPER, 1);
  if (job.forgoes_privileges) os::sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

// A hard limit that is lower here stays so.
void Environment::restore_process() const {
  for (size_t resource = 0; resource < facts_.limits.size(); ++resource) {
    rlimit limit{};
    if ((facts_.changed_limits >> resource & 1) == 0 || os::sys(SYS_getrlimit, resource, &limit) != 0)
      continue;
    limit.rlim_max = std::min(limit.rlim_max, facts_.limits[resource].rlim_max);
    limit.rlim_cur = std::min(limit.rlim_max, facts_.limits[resource].rlim_cur);
    os::sys(SYS_setrlimit, resource, &limit);
  }
  os::sys(SYS_umask, facts_.umask);
  if (const long result = os::sys(SYS_chdir, directory_.c_str()); result != 0)
    refuse("it needs the directory ", directory_, ": ", os::Errno{result});
}

}  // namespace nv::resume
