#include "features/spaces/catalogue.h"

#include <unistd.h>

#include <climits>

#include "commit/source.h"
#include "heap/heap.h"
#include "os/files/paths.h"
#include "os/state.h"
#include "os/syscall.h"

namespace nv::spaces {
namespace {

struct Paths {
  os::Text known_as;
  os::Text present;
};
NV_SHARED_STATE(Paths, paths, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The kernel adds this to the path of an executable that has been replaced.
os::Text path_of_executable() {
  constexpr std::string_view kDeleted = " (deleted)";
  char path[PATH_MAX];
  const long size = os::sys(SYS_readlink, "/proc/self/exe", &path[0], kLongestText);
  if (os::failed(size)) os::fatal("cannot tell which program this is (/proc/self/exe): ", os::Errno{size});
  std::string_view found(&path[0], size);
  if (found.ends_with(kDeleted)) found.remove_suffix(kDeleted.size());
  return os::Text::of(found);
}

std::string_view creator_of(const ProgramRecord& program) {
  const heap::Named space = find_entry({Kind::kSpace, program.main, {}});
  return {static_cast<char*>(space.object), space.size};
}

// One that had this program's file name, and is no longer where it was. A copy counts as another program.
const ProgramRecord* find_former_self() {
  const ProgramRecord* found = nullptr;
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.kind != Kind::kProgram ||
        os::base_name_of(entry.text) != os::base_name_of(paths.present.view()) ||
        os::sys(SYS_access, os::Text::of(entry.text).c_str(), F_OK) != -ENOENT)
      return;
    const ProgramRecord* record = record_in<ProgramRecord>(contents);
    if (found != nullptr && found->main != record->main) {
      os::fatal(paths.present, " may have moved from ", creator_of(*found), " or from ", creator_of(*record),
                ", which both have spaces: set NVTHREADS_IDENTITY to one of the three");
    }
    found = record;
  });
  return found;
}

}  // namespace

bool add_entry(const Entry& entry, std::span<const std::byte> contents) {
  return heap::add_named_copy(entry.name().view(), contents);
}

void remove_entry(void* contents) { heap::deallocate(contents); }

void refuse_entry(const heap::Named& entry) {
  heap::refuse_metadata("the catalogue's entry at ", address_of(entry.object));
}

// A program that has moved gets a record under its new path too, which leads to its old main space. So it
// stays who it is if the old path comes back.
void set_identity(std::string_view chosen) {
  paths.present = chosen.empty() ? path_of_executable() : os::Text::of(os::before(chosen, kLongestText));
  const Entry own{Kind::kProgram, 0, paths.present.view()};
  const ProgramRecord* record = find_record<ProgramRecord>(own);
  if (record == nullptr && chosen.empty()) {
    record = find_former_self();
    if (record != nullptr && !commit::only_reads()) add_record(own, *record);
  }
  const std::string_view creator = record != nullptr ? creator_of(*record) : std::string_view();
  paths.known_as = creator.empty() ? paths.present : os::Text::of(creator);
}

std::string_view own_path() { return paths.known_as.view(); }

std::string_view present_path() { return paths.present.view(); }

}  // namespace nv::spaces
