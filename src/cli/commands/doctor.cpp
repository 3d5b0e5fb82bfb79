// nvthreads doctor: tries what the library needs and what it can take advantage of, and then the library.
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/prctl.h>
#include <mntent.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>
#include <iomanip>
#include <iostream>
#include <memory>
#include <vector>

#include "cli/child.h"
#include "cli/commands/subject.h"
#include "cli/commands/trials.h"
#include "cli/extension.h"
#include "cli/flags.h"
#include "cli/scratch.h"
#include "os/cpu.h"
#include "os/files/paths.h"
#include "os/json.h"
#include "store/format.h"
#include "store/log/pmem.h"

namespace nv::cli {
namespace {

// With the whole address space exempt, turning it on changes nothing.
bool has_dispatch() {
  if (os::sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, LONG_MAX, nullptr) != 0)
    return false;
  return os::sys(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0;
}

bool has_sparse_memfd() {
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur == RLIM_INFINITY && os::File().create_in_memory("doctor", size_t{1} << 47) == 0;
}

// Tries something on a scratch page.
template <class Attempt>
bool works_on_a_page(void* address, Attempt attempt) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address != nullptr ? MAP_FIXED_NOREPLACE : 0);
  void* page = mmap(address, kPageSize, PROT_READ | PROT_WRITE, flags, -1, 0);
  const bool worked = page != MAP_FAILED && attempt(page) == 0;
  if (page != MAP_FAILED) munmap(page, kPageSize);
  return worked;
}

bool is_on_dax(const std::filesystem::path& directory) {
  os::File file;
  return file.open(directory.c_str(), O_TMPFILE | O_RDWR, 0600) == 0 && store::is_dax(file);
}

bool has_address_space() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur >= 4 * kGiB && works_on_a_page(at(store::kBase), [](void*) { return 0; });
}

// The type of the last mount that holds the directory.
std::string file_system_of(const std::filesystem::path& directory) {
  std::string type = "unknown";
  size_t longest = 0;
  const std::string path = canonical(directory);
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "r"), endmntent);
  while (const mntent* entry = table != nullptr ? getmntent(table.get()) : nullptr) {
    const std::string_view top = entry->mnt_dir;
    if (top.size() < longest || (top != "/" && !os::is_within(path, top))) continue;
    longest = top.size();
    type = entry->mnt_type;
  }
  return type;
}

void add_trials(std::vector<Ability>& abilities, const std::filesystem::path& directory) {
  const auto add = [&](const char* key, const char* label, bool required, const Trouble& trouble) {
    abilities.push_back({key, label, !trouble, required, trouble.value_or("")});
  };
  add("threads", "threads", true, try_threads(directory));
  add("tracked_recovery", "recovery, tracked pages", true, try_recovery(directory, "tracked"));
  add("private_recovery", "recovery, private pages", true, try_recovery(directory, "private"));
  add("shared_recovery", "recovery, shared pages", true, try_recovery(directory, "shared"));
  add("fast_calls", "fast system calls", false, try_common_calls(directory));
}

std::vector<Ability> examine(const std::filesystem::path& directory) {
  const auto make_writable_code = [](void* page) {
    return mprotect(page, kPageSize, PROT_READ | PROT_WRITE | PROT_EXEC);
  };
  const auto populate = [](void* page) { return madvise(page, kPageSize, MADV_POPULATE_WRITE); };
  return {
      {"library", "the library", access(library_path().c_str(), R_OK) == 0, true,
       "it is not in ../lib from this command"},
      {"syscall_user_dispatch", "Syscall User Dispatch", has_dispatch(), true,
       "it takes Linux 5.11 or later"},
      {"memfd", "a sparse memfd", has_sparse_memfd(), true, "see ulimit -f"},
      {"proc", "/proc", std::ifstream("/proc/self/smaps").good(), true, "mount it"},
      {"address_space", "address space", has_address_space(), true, "ulimit -v must allow 4 GiB"},
      {"site_patching", "site patching", works_on_a_page(nullptr, make_writable_code), false,
       "every system call traps"},
      {"bulk_faults", "runs of pages per call", works_on_a_page(nullptr, populate), false,
       "each page takes its own fault"},
      {"keys", "protection keys", pkey_free(pkey_alloc(0, 0)) == 0, false,
       "the log and segments that are not in use are only hidden"},
      {"libpmem", "libpmem", store::load_pmem().has_value(), false, "a store on DAX is synced as a file"},
      {"dax", "DAX in this directory", is_on_dax(directory), false, "a store here is synced in groups"},
      {"libunwind", "libunwind", dlopen("libunwind.so.8", RTLD_LAZY | RTLD_LOCAL) != nullptr, false,
       "a crash prints no backtrace"},
  };
}

}  // namespace

int doctor(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {kSubjectFlag}, {"directory"}, false, 1}))
    return *status;
  if (flags.has(kSubjectFlag)) {
    be_subject(flags.value(kSubjectFlag));
    return kFine;
  }
  const std::filesystem::path directory = flags.operand_count() != 0 ? std::filesystem::path(flags.operand(0))
                                          : access(".", W_OK) == 0   ? std::filesystem::current_path()
                                                                     : std::filesystem::temp_directory_path();
  catch_interruptions();
  const Scratch scratch(directory / "nvthreads-doctor");
  utsname system{};
  uname(&system);
  const std::pair<std::string, std::string> facts[] = {{"kernel", system.release},
                                                       {"glibc", gnu_get_libc_version()},
                                                       {"simd", std::string(os::name_of(os::widest_simd()))},
                                                       {"directory", canonical(directory)},
                                                       {"filesystem", file_system_of(directory)}};
  std::vector<Ability> abilities = examine(directory);
  for (Extension* extension : extensions()) extension->add_abilities(abilities);
  add_trials(abilities, scratch.path);
  const bool usable =
      std::ranges::all_of(abilities, [](const Ability& each) { return each.present || !each.required; });

  if (flags.has("json")) {
    os::Json json;
    for (const auto& [key, value] : facts) json.add(key, value);
    for (const Ability& each : abilities) {
      json.add(each.key, each.present);
      if (!each.present) json.add(each.key + "_note", each.without);
    }
    json.add("usable", usable);
    std::cout << json.finish();
  } else {
    std::cout << std::left;
    for (const auto& [key, value] : facts) std::cout << std::setw(26) << key << value << '\n';
    for (const Ability& each : abilities) {
      std::cout << std::setw(26) << each.label
                << (each.present ? "yes" : (each.required ? "MISSING: " : "no: ") + each.without) << '\n';
    }
    std::cout << (usable ? "\nNVthreads works on this machine, and in this directory.\n"
                         : "\nNVthreads cannot work here.\n");
  }
  return usable ? kFine : kFailed;
}

}  // namespace nv::cli
