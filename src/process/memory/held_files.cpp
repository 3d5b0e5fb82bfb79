#include "process/memory/held_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bitset>

#include "os/immortal.h"
#include "process/memory/change.h"

namespace nv::process {
namespace {

constexpr size_t kMaxHeld = 128;

struct HeldFile {
  os::File file;
  dev_t device = 0;
  ino_t inode = 0;
  long access = 0;
};

// Number 0 stays closed, for mappings whose file has been let go.
constinit os::Immortal<std::array<HeldFile, kMaxHeld>> held;

// Closing any descriptor of a file drops every record lock that the program holds on it.
bool has_record_locks(const os::File& file) {
  struct flock probe {};
  probe.l_type = F_WRLCK;
  return file.call(SYS_fcntl, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

}  // namespace

long hold_file(int descriptor) {
  struct stat status {};
  if (const long result = os::sys(SYS_fstat, descriptor, &status); os::failed(result)) return result;
  const long access = os::sys(SYS_fcntl, descriptor, F_GETFL) & (O_ACCMODE | O_APPEND | O_PATH);
  size_t vacant = 0;
  for (size_t number = kMaxHeld - 1; number > 0; --number) {
    const HeldFile& each = (*held)[number];
    if (!each.file.is_open()) {
      vacant = number;
    } else if (S_ISREG(status.st_mode) && each.device == status.st_dev && each.inode == status.st_ino &&
               each.access == access) {
      return static_cast<long>(number);
    }
  }
  if (vacant == 0) return -EMFILE;
  HeldFile& entry = (*held)[vacant];
  entry.device = status.st_dev;
  entry.inode = status.st_ino;
  entry.access = access;
  const long result = entry.file.duplicate(descriptor);
  return os::failed(result) ? result : static_cast<long>(vacant);
}

const os::File& held_file(int number) { return (*held)[number].file; }

void release_held_files(bool all) {
  const uint64_t settled = all ? seen_by_everyone() : 0;
  std::bitset<kMaxHeld> needed;
  for (Mapping& mapping : mappings.all()) {
    if (mapping.backing != Backing::kFile && !mapping.from_file) continue;
    if (all && mapping.mapped_at <= settled) {
      if (!mapping.from_file) mapping.backing = Backing::kInherited;
      mapping.source = 0;
    }
    needed[mapping.source] = true;
  }
  for (size_t number = 1; number < kMaxHeld; ++number) {
    os::File& file = (*held)[number].file;
    if (file.is_open() && !needed[number] && !has_record_locks(file)) file.close();
  }
}

bool is_held_descriptor(int descriptor) {
  return memfd->number() == descriptor ||
         std::ranges::any_of(*held, [&](const HeldFile& each) { return each.file.number() == descriptor; });
}

void forget_held_files() {
  for (HeldFile& each : *held) each.file.forget();
}

}  // namespace nv::process
