#include "resume/environment.h"

#include <unistd.h>

#include "resume/inputs.h"
#include "resume/marks.h"
#include "resume/paths.h"

namespace nv::resume {

constinit Machine first_machine{};

namespace {

os::Text name_of(const Given& given) {
  constexpr const char* kNames[] = {"standard input", "standard output", "standard error"};
  return given.number < std::ssize(kNames) ? os::Text::of("its ", kNames[given.number])
                                           : os::Text::of("its descriptor ", given.number);
}

}  // namespace

void Environment::describe(Description& description) {
  Facts facts{first_machine, {}, job.changed_limits, {}, os::sys(SYS_umask, 0)};
  os::sys(SYS_umask, facts.umask);
  for (size_t resource = 0; resource < facts.limits.size(); ++resource) {
    if ((facts.changed_limits >> resource & 1) != 0)
      os::sys(SYS_getrlimit, resource, &facts.limits[resource]);
  }
  for (const Given& given : job.gifts) {
    if (given.kind != Given::kFile) continue;
    const os::Text path = located(given.path.view());
    struct stat status {};
    // One that has been moved away is no longer there to be continued.
    const bool is_there = os::sys(SYS_stat, path.c_str(), &status) == 0 && status.st_ino == given.inode;
    facts.given_sizes[&given - job.gifts.data()] = is_there ? status.st_size : INT64_MAX;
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

Continued Environment::check(const Gifts& former, Gifts& gifts) const {
  if (const os::Text lacking = facts_.machine.lacking_in(Machine::current()); !lacking.empty())
    refuse("this CPU lacks ", lacking, ", which the job may be using");
  Continued is_continued{};
  for (const Given& old : former) {
    if (old.kind != Given::kFile) continue;
    const off_t size = facts_.given_sizes[&old - former.data()];
    const Given* given = find_given(gifts, old.number);
    const bool is_same =
        given != nullptr && given->kind == Given::kFile && given->path.view() == old.path.view();
    const os::Text path = located(old.path.view());
    if (is_same && (!old.writes || given->first_size >= size)) {
      is_continued[given - gifts.data()] = true;
      gifts[given - gifts.data()].first_size = old.first_size;
    } else if (old.number != STDERR_FILENO && (!old.writes || size != old.first_size)) {
      if (!is_same) refuse(name_of(old), " was ", path, ", and is not now");
      refuse(name_of(old), ", ", path,
             ", has lost what the job had written (the shell's > empties it; use >> or --output)");
    }
  }
  return is_continued;
}

void Environment::restore_gifts(const Gifts& former, const Gifts& gifts,
                                const Continued& is_continued) const {
  for (const Given& given : gifts) {
    if (!is_continued[&given - gifts.data()] || !given.writes) continue;
    const off_t size = facts_.given_sizes[find_given(former, given.number) - former.data()];
    if (const long result = os::sys(SYS_ftruncate, given.number, size); result != 0)
      refuse(located(given.path.view()), " cannot be cut back: ", os::Errno{result});
  }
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
