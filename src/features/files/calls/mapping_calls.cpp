// mmap, and the calls on what it has given.
#include <fcntl.h>
#include <sys/mman.h>

#include "features/files/calls/calls.h"
#include "features/files/files.h"
#include "features/files/leaving.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/direct.h"
#include "features/files/sharing/sharing.h"
#include "os/files/maps_line.h"
#include "process/memory/address_space.h"

namespace nv::files {
namespace {

bool is_shared(const Call& call) { return (call[3] & MAP_TYPE) != MAP_PRIVATE; }

// A program that only reads through its mapping writes by calls, and has a journal of its own if it needs
// one.
bool is_chosen_and_shared(const Call& call) {
  return is_shared(call) && S_ISREG(os::status_of(call[4]).st_mode) &&
         (os::sys(SYS_fcntl, call[4], F_GETFL) & O_ACCMODE) == O_RDWR &&
         is_chosen(path_of(call.integer(4)).view());
}

template <class Condition>
bool any_shared_mapping(Condition holds) {
  process::catch_up_mappings();
  os::MapsReader maps("/proc/thread-self/maps");
  while (const std::optional<os::MapsLine> line = maps.next()) {
    if (line->is_shared && holds(*line)) return true;
  }
  return false;
}

bool would_write_past_store(const Call& call) {
  const ByteRange range = ByteRange::sized(call[0], call[1]);
  return (call.number == SYS_mprotect || call.number == SYS_pkey_mprotect) && (call[2] & PROT_WRITE) != 0 &&
         state.has_readable_mapping && any_shared_mapping([&](const os::MapsLine& line) {
           return line.range.overlaps(range) && is_chosen(line.path) &&
                  refuse(EACCES, line.path, "making a read-only shared mapping writable") != 0;
         });
}

long give_view(ManagedFile& file, ByteRange offsets) {
  const std::string_view path = file.record().path.view();
  if (offsets.end > file.room)
    return refuse(ENOMEM, path, "a mapping beyond the first ", file.room, " bytes, while it stays open,");
  const ByteRange range = ByteRange::sized(file.contents().begin + offsets.begin, offsets.size());
  ++file.changes;
  return note_mapping(range.whole_pages()) ? static_cast<long>(range.begin) : -ENOMEM;
}

long check_shared(const Call& call, std::string_view path, int flags, Address place) {
  if ((flags & O_ACCMODE) == O_WRONLY || ((call[2] & PROT_WRITE) != 0 && (flags & O_ACCMODE) != O_RDWR))
    return -EACCES;
  if ((call[2] & PROT_EXEC) != 0) return refuse(EACCES, path, "an executable shared mapping");
  // MAP_SYNC would promise that flushing a cache line is enough. Its users go on without it.
  if ((call[3] & MAP_TYPE) == MAP_SHARED_VALIDATE && (call[3] & MAP_SYNC) != 0) return -EOPNOTSUPP;
  if ((call[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT)) != 0 &&
      (place == 0 || static_cast<Address>(call[0]) != place))
    return refuse(EINVAL, path, "a shared mapping at an address of the program's choosing");
  return 0;
}

long map_managed(const Call& call, ManagedFile& file, int flags) {
  const Address place = file.contents().begin + call[5];
  if (const long result = check_shared(call, file.record().path.view(), flags, place); result != 0)
    return result;
  const ByteRange offsets = ByteRange::sized(call[5], call[1]);
  if ((call[3] & MAP_FIXED) != 0) note_unmapping(ByteRange::sized(place, call[1]).whole_pages());
  return give_view(file, offsets);
}

// It is a copy of the file as it is now, which POSIX allows.
long map_copy(const Call& call, Next next) {
  Call anonymous = call;
  anonymous.arguments = {call[0], call[1], PROT_READ | PROT_WRITE, call[3] | MAP_ANONYMOUS, -1, 0};
  const long address = next(anonymous);
  if (os::failed(address)) return address;
  {
    const FilesGuard guard;
    const size_t size = align_up(call[1], kPageSize);
    if (const ManagedFile* file = opening_of(call.integer(4)).file) {
      const Address start = file->contents().begin + call[5];
      for_each_data(ByteRange::sized(start, size) & file->contents(), [&](ByteRange data) {
        file->read(data.begin - file->contents().begin, address + (data.begin - start), data.size());
      });
    } else {
      os::sys(SYS_pread64, call[4], address, size, call[5]);
    }
  }
  Call protection = process::make_call(SYS_mprotect, address, call[1], call[2]);
  process::spec_of(SYS_mprotect).handler(protection);
  return address;
}

// Returns nothing if workers have mapped the file meanwhile.
std::optional<long> take_and_map(const Call& call) {
  const os::Text path = path_of(call.integer(4));
  const FilesGuard guard;
  ManagedFile* file = opening_of(call.integer(4)).file;
  if (struct stat status{}; file == nullptr) {
    if (const long result = os::sys(SYS_fstat, call[4], &status); result != 0) return result;
    if (any_shared_mapping([&](const os::MapsLine& line) { return line.path == path.view(); }))
      return refuse(EBUSY, path.view(), "a writable mapping after a read-only one");
    store::Error error;
    file = take(call.integer(4), status, ByteRange::sized(call[5], call[1]).end, error);
    if (file == nullptr && has_sharers(Inode::of(status))) return std::nullopt;
    if (file == nullptr) {
      os::warn(error.message);
      return -error.code;
    }
    file->publish();
    note_irrevocable();
  }
  return map_managed(call, *file, O_RDWR);
}

// A worker that has come to own the store goes on using it.
long map_chosen(Call& call, Next next) {
  struct stat status {};
  if (const long result = os::sys(SYS_fstat, call[4], &status); result != 0) return result;
  if (const long result = check_shared(call, path_of(call.integer(4)).view(), O_RDWR, 0); result != 0)
    return result;
  const Inode inode = Inode::of(status);
  if (!commit::has_store()) {
    const FilesGuard guard;
    // The descriptor may be older than the parent's mapping.
    if (find_managed(inode) != nullptr || borrow_late(inode))
      return map_managed(call, *find_managed(inode), O_RDWR);
  }
  const bool is_left_to_kernel = has_sharers(inode) || is_borrowing() ||
                                 (!commit::has_store() && is_one_of_workers()) || !attach_own_store();
  const std::optional<long> result = is_left_to_kernel ? std::nullopt : take_and_map(call);
  return result ? *result : map_directly(call, next, inode);
}

long on_map(FileOperation& operation) {
  Call& call = operation.call;
  const Next next = operation.next;
  const int type = operation.flags & MAP_TYPE;
  if (operation.size == 0 || *operation.offset % kPageSize != 0 || type == 0 || type > MAP_SHARED_VALIDATE)
    return next(call);
  bool is_copy = false;
  if (may_be_managed(call.integer(4))) {
    const FilesGuard guard;
    const auto [file, flags] = opening_of(call.integer(4));
    if (file != nullptr && is_shared(call)) return map_managed(call, *file, flags);
    is_copy = file != nullptr && (flags & O_ACCMODE) != O_WRONLY;
  }
  if (is_copy) return map_copy(call, next);
  if (!is_chosen_and_shared(call)) return next(call);
  state.has_mapped_chosen = true;
  if ((call[2] & PROT_WRITE) != 0) return map_chosen(call, next);
  state.has_readable_mapping = true;
  return next(call);
}

long unmap_view(ManagedFile& file, ByteRange range) {
  file.note_release();
  return note_unmapping(range & file.contents()) ? 0 : -ENOMEM;
}

// A view can always grow where it is.
long remap_view(const Call& call, ManagedFile& file, ByteRange range) {
  if (call[2] == 0) return -EINVAL;
  if ((call[3] & MREMAP_FIXED) != 0)
    return refuse(EINVAL, file.record().path.view(), "mremap to an address of the program's choosing");
  const long address = give_view(file, ByteRange::sized(range.begin - file.contents().begin, call[2]));
  if (!os::failed(address) && (call[3] & MREMAP_DONTUNMAP) == 0) note_unmapping(range);
  return address;
}

// Views share their pages, so one cannot be protected without the others.
long protect_view(const Call& call, const ManagedFile& file) {
  return (call[2] & (PROT_READ | PROT_EXEC)) == PROT_READ || call[2] == PROT_WRITE
             ? 0
             : refuse(EACCES, file.record().path.view(), "mprotect to PROT_NONE or PROT_EXEC");
}

long advise_view(const Call& call, ManagedFile& file, ByteRange range) {
  if (call.integer(2) != MADV_REMOVE) return call.integer(2) == MADV_FREE ? -EINVAL : 0;
  file.zero(ByteRange::sized(range.begin - file.contents().begin, range.size()) &
            ByteRange{0, file.record().size});
  return 0;
}

std::optional<long> change_view(const Call& call) {
  const FilesGuard guard;
  ManagedFile* file = find_managed(static_cast<Address>(call[0]));
  if (file == nullptr) return std::nullopt;
  const ByteRange range = ByteRange::sized(call[0], call[1]).whole_pages();
  if (call[0] % kPageSize != 0 || (call.number == SYS_munmap && call[1] == 0)) return -EINVAL;
  switch (call.number) {
    case SYS_munmap: return unmap_view(*file, range);
    case SYS_mremap: return remap_view(call, *file, range);
    case SYS_madvise: return advise_view(call, *file, range);
    case SYS_msync: file->record(); return 0;
    default: return protect_view(call, *file);
  }
}

long change_other_mapping(Call& call, Next next) {
  if (would_write_past_store(call)) return -EACCES;
  const ByteRange range = ByteRange::sized(call[0], call[1]).whole_pages();
  const bool is_move = call.number == SYS_mremap;
  const size_t new_size = call[2];
  if (call.number == SYS_munmap && call[0] % kPageSize == 0) note_direct_unmapping(range);
  const long result = next(call);
  if (is_move && !os::failed(result))
    note_direct_move(range, ByteRange::sized(result, new_size).whole_pages());
  return result;
}

long on_view(Call& call, Next next) {
  const std::optional<long> result =
      holds_any() && kFileZone.contains(call[0]) ? change_view(call) : std::nullopt;
  if (!result) return change_other_mapping(call, next);
  if (*result == 0 && call.number == SYS_munmap) let_idle_files_go();
  return *result == 0 && call.number == SYS_msync ? sync_files() : *result;
}

}  // namespace

void watch_mapping_calls() {
  handle_file_operations({FileOperation::kMap}, on_map);
  process::interpose({SYS_munmap, SYS_mremap, SYS_mprotect, SYS_pkey_mprotect, SYS_madvise, SYS_msync},
                     on_view);
}

}  // namespace nv::files
