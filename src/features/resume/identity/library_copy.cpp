#include "features/resume/identity/library_copy.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstdlib>

#include "config/environment.h"
#include "features/resume/identity/identity.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/syncing.h"
#include "process/user_memory.h"

extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];  // NOLINT: the linker's names

namespace nv::resume {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=";
// It goes before the entry that the program had.
constexpr std::string_view kFormer = "NV_JOB_";
constexpr std::string_view kInMemory = "/proc/self/fd/";

struct LoadedLibrary {
  uint64_t sum = 0;
  bool is_handed_over = false;
  int handed_file = -1;  // The file that this process has loaded, until the store has it.
};
NV_SHARED_STATE(LoadedLibrary, loaded, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::span<const Elf64_Phdr> segments() {
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(&__ehdr_start[0]);
  return {at<const Elf64_Phdr>(address_of(&header) + header.e_phoff), header.e_phnum};
}

const char* loaded_path() {
  Dl_info library{};
  dladdr(&job, &library);
  return library.dli_fname;
}

}  // namespace

ByteRange library_range() {
  size_t size = 0;
  for (const Elf64_Phdr& each : segments()) size = std::max(size, each.p_vaddr + each.p_memsz);
  return ByteRange::sized(address_of(&__ehdr_start[0]), size).whole_pages();
}

uint64_t sum_of_library() {
  if (loaded.sum == 0) loaded.sum = sum_of({&__ehdr_start[0], &__etext[0]});
  return loaded.sum;
}

bool LibraryFile::read(const Opened& file, size_t size) {
  trailer_ = {};
  bytes_.resize(size);
  return file.call(SYS_pread64, bytes_.begin(), size, 0) == static_cast<long>(size);
}

bool LibraryFile::read_from(const os::Text& directory) {
  const Opened file(os::Text::of(directory, "/", kLibraryFile), O_RDONLY | O_NONBLOCK);
  const long size = file.call(SYS_lseek, 0, SEEK_END);
  if (size <= long{sizeof(Trailer)} || size > long{kGiB} || !read(file, size)) return false;
  Trailer found{};
  std::memcpy(&found, bytes_.end() - sizeof found, sizeof found);
  bytes_.resize(size - sizeof found);
  if (found.file_sum != sum_of(text())) return false;
  trailer_ = found;
  return true;
}

bool LibraryFile::read_loaded() {
  size_t size = 0;
  for (const Elf64_Phdr& each : segments()) size = std::max(size, each.p_offset + each.p_filesz);
  const Opened file(
      loaded.handed_file >= 0 ? os::Text::of(kInMemory, loaded.handed_file) : os::Text::of(loaded_path()),
      O_RDONLY);
  if (!read(file, size)) return false;
  trailer_ = {sum_of({bytes_.begin(), std::min<size_t>(size, &__etext[0] - &__ehdr_start[0])}),
              sum_of(text())};
  return is_this_build();
}

long LibraryFile::write_to(const Opened& file) const {
  if (!file.is_open()) return file.number();
  const long result = write_whole(file.number(), text(), 0);
  return result != 0 ? result : write_whole(file.number(), std::span(&trailer_, 1), bytes_.size());
}

long LibraryFile::copy_to_memory() const {
  Opened file(os::sys(SYS_memfd_create, "libnvthreads.so", 0));
  const long result = write_to(file);
  return result != 0 ? result : file.release();
}

bool store_library(LibraryFile& stored) {
  const auto write_into = [&](const os::Text& directory) {
    return stored.write_to(
        Opened(os::Text::of(directory, "/", kLibraryFile), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  };
  const bool store_lacks_it = !stored.is_this_build();
  if (store_lacks_it && !stored.read_loaded())
    os::fatal(loaded_path(), " has been replaced as the job started; run it again");
  if (const long result = store_lacks_it ? write_into(settings->store) : 0; result != 0)
    os::fatal("cannot write ", settings->store, "/", kLibraryFile, ": ", os::Errno{result});
  LibraryFile other;
  const bool replica_lacks_it =
      !settings->replica.empty() && !(other.read_from(settings->replica) && other.is_this_build());
  if (replica_lacks_it) write_into(settings->replica);
  if (loaded.handed_file >= 0) os::sys(SYS_close, std::exchange(loaded.handed_file, -1));
  return store_lacks_it || replica_lacks_it;
}

void store_library() {
  LibraryFile stored;
  stored.read_from(settings->store);
  store_library(stored);
}

long sync_library() {
  long result = 0;
  aside(Copies::kDropped, [&] {
    result = sync_path(os::Text::of(settings->store, "/", kLibraryFile), SYS_fsync);
    if (settings->replica.empty()) return;
    sync_path(os::Text::of(settings->replica, "/", kLibraryFile), SYS_fsync);
    sync_path(settings->replica, SYS_fsync);
  });
  return result;
}

long copy_library_to_memory() {
  LibraryFile library;
  return library.read_from(settings->store) && library.is_this_build() ? library.copy_to_memory() : -EIO;
}

PreloadedEnvironment::PreloadedEnvironment(os::Array<long>& entries, int library)
    : preload_(os::Text::of(kPreload, kInMemory, library)), former_(128 * kKiB) {
  char* const copy = std::ranges::copy(kFormer, former_.begin()).out;
  const auto is_preload = [&](long entry) {
    return process::read_user_string(copy, former_.end() - copy, entry) >= 0 &&
           std::string_view(copy).starts_with(kPreload);
  };
  if (long* found = std::ranges::find_if(entries, is_preload); found != entries.end()) {
    *found = os::to_word(former_.begin());
    for (std::string_view rest = copy + kPreload.size(); !rest.empty();) {
      std::string_view part = os::take_until(rest, ':');
      while (!part.empty()) {
        const std::string_view name = os::take_until(part, ' ');
        if (name.find("libnvthreads") == std::string_view::npos) preload_.add(":", name);
      }
    }
  }
  entries.push_back(os::to_word(preload_.c_str()));
}

void hand_over_to_library_in(const os::Text& directory, LibraryFile& library) {
  if (!library.read_from(directory) || library.is_this_build()) return;
  long result = loaded.is_handed_over ? -ELIBEXEC : library.copy_to_memory();
  if (!os::failed(result)) {
    os::ScopedArray<long> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) entries.push_back(os::to_word(*entry));
    const PreloadedEnvironment environment(entries, static_cast<int>(result));
    entries.push_back(0);
    const os::Text program = resolved(AT_FDCWD, os::Text::of("/proc/self/exe"), true);
    result = os::sys(SYS_execve, program.c_str(), CommandLine().arguments().data(), entries.begin());
  }
  os::fatal("cannot go on with the job's own library, ", directory, "/", kLibraryFile, ": ",
            os::Errno{result});
}

void finish_handover() {
  std::string_view path = loaded_path();
  const char* preload = std::getenv("LD_PRELOAD");
  if (!path.starts_with(kInMemory) || preload == nullptr || !std::string_view(preload).starts_with(path))
    return;
  loaded.is_handed_over = true;
  path.remove_prefix(kInMemory.size());
  loaded.handed_file = static_cast<int>(os::take_number(path));
  os::sys(SYS_fcntl, loaded.handed_file, F_SETFD, FD_CLOEXEC);
  config::remove_variables({"LD_PRELOAD"});
  const os::Text former = os::Text::of(kFormer, kPreload);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(former.view())) *entry += kFormer.size();
  }
}

}  // namespace nv::resume
