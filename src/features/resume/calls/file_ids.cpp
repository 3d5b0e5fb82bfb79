#include "features/resume/calls/file_ids.h"

#include "features/resume/descriptors/marks.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/image/manifest.h"
#include "features/resume/paths.h"
#include "process/memory/change.h"

namespace nv::resume {
namespace {

// Section::kFileIds has these.
struct OpenFileId {
  int descriptor;  // Or AT_FDCWD.
  Inode shown;
};

struct AllAliases {
  // A whole device keeps its number, so that a file which the job has yet to see lies on that of its
  // directory.
  Aliases<256> devices;
  Aliases<65536> files;
};
NV_SHARED_STATE(AllAliases, aliases, /*fork=*/os::kKept, /*resume=*/os::kKept);

Inode on_shown_device(Inode real) { return {aliases.devices({real.device, 0}).device, real.number}; }

long examine_open(int descriptor, struct stat& status) {
  return os::sys(SYS_newfstatat, descriptor, "", &status, AT_EMPTY_PATH);
}

struct KnownFile {
  Inode real;
  Inode shown;
};

// Of two that contradict each other, the first counts.
template <class Table, class Choose>
void fill_aliases(Table& table, const os::Array<KnownFile>& files, Choose choose) {
  const auto key = [](const Inode& numbers) { return sum_of(bytes_of(numbers)); };
  os::HashMap<bool> has_alias;
  os::HashMap<bool> is_shown;
  table.clear();
  for (const KnownFile& file : files) {
    const KnownFile chosen = choose(file);
    if (has_alias[key(chosen.real)] || is_shown[key(chosen.shown)]) continue;
    has_alias[key(chosen.real)] = true;
    is_shown[key(chosen.shown)] = true;
    table.add(chosen.real, chosen.shown);
  }
  table.sort();
}

}  // namespace

Inode shown_id(Inode real) { return aliases.files(on_shown_device(real)); }

bool has_aliases() { return !aliases.devices.empty() || !aliases.files.empty(); }

// What the launcher gives may well be another file in the next run.
void describe_file_ids() {
  os::ScopedArray<int> numbers;
  numbers.push_back(AT_FDCWD);
  list_descriptors(numbers);
  Writer writer(Section::kFileIds);
  for (const int number : numbers) {
    struct stat status {};
    const bool is_own =
        number == AT_FDCWD || (os::next_kept_descriptor(number) != number && mark_of(number).given == 0);
    if (is_own && examine_open(number, status) == 0 && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
      writer.put(OpenFileId{number, shown_id(Inode::of(status))});
  }
}

void restore_file_ids() {
  os::ScopedArray<KnownFile> files;
  struct stat status {};
  for (Reader reader(*process::memfd, Section::kFileIds); !reader.is_done();) {
    const auto saved = reader.take<OpenFileId>();
    if (examine_open(saved.descriptor, status) == 0) files.push_back({Inode::of(status), saved.shown});
  }
  os::ScopedArray<UsedFile> used;
  list_used_files(used);
  for (const UsedFile& each : used) {
    if (os::sys(SYS_lstat, located(each.path).c_str(), &status) == 0)
      files.push_back({Inode::of(status), each.shown});
  }
  fill_aliases(aliases.devices, files, [](const KnownFile& file) {
    return KnownFile{{file.real.device, 0}, {file.shown.device, 0}};
  });
  fill_aliases(aliases.files, files, [](const KnownFile& file) {
    return KnownFile{on_shown_device(file.real), file.shown};
  });
}

}  // namespace nv::resume
