#include "features/files/managed_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "commit/commit.h"
#include "features/files/files.h"
#include "features/files/sharing/direct.h"
#include "features/files/sharing/sharing.h"
#include "features/files/store_mark.h"
#include "features/files/stored/write_back.h"
#include "features/files/unlocked_writes.h"
#include "heap/names.h"
#include "os/immortal.h"
#include "process/safepoint.h"
#include "process/user_memory.h"
#include "store/checksum.h"

namespace nv::files {
namespace {

// A mapping never moves, so a file has all its room from the start. That takes only addresses, of which all
// files together have 12 TiB, or half of that unless pages are shared.
constexpr size_t kFewFiles = 16;
constexpr size_t kRoomOfFew = 64 * kGiB;
constexpr size_t kRoomOfOthers = 4 * kGiB;
constexpr size_t kGrowthFactor = 4;
constexpr size_t kMostGrowth = 768 * kGiB;

// What is known of a descriptor: 0 for nothing, or these.
constexpr uint32_t kKnown = 1U << 31;
constexpr int kSlotShift = 21;  // One more than the slot, or 0 if it is of something else.
constexpr uint32_t kFlagBits = O_ACCMODE | O_APPEND | O_SYNC;
static_assert(kFlagBits < 1U << kSlotShift && (kMostFiles << kSlotShift) < kKnown);

struct ManagedFiles {
  os::Lock lock;
  os::Immortal<std::array<ManagedFile, kMostFiles>> slots;
  size_t slots_used;
  std::atomic<size_t> count;
  std::atomic<uint64_t> drops;
  bool is_child;
  std::array<std::atomic<uint32_t>, 1 << 14> descriptors;

  void borrow() {
    lock.reset();
    for (ManagedFile& file : managed_files()) {
      file.place.forget();
      file.claim.forget();
    }
    is_child = holds_any();
  }
};
NV_SHARED_STATE(ManagedFiles, managed, /*fork=*/&ManagedFiles::borrow, /*resume=*/os::kKept);

commit::Key key_of(const ManagedFile& file) { return file.object; }

FileSegment take_segment_for(size_t needed) {
  if (needed > store::kLargestSegment) return {};
  const size_t least = managed.count < kFewFiles ? kRoomOfFew : kRoomOfOthers;
  const size_t wanted = std::max(least, std::min(kGrowthFactor * needed, needed + kMostGrowth));
  return take_file_segment(Layout::size_for(needed), Layout::size_for(wanted));
}

bool make_copy(const FileSegment& segment, ManagedFile& file) {
  if (segment.id == 0) return false;
  const os::Text name = os::Text::of(kNamePrefix, segment.id);
  file.listing =
      static_cast<Listing*>(heap::find_or_create(name.view(), sizeof(Listing), kCopyInSegment).object);
  if (file.listing == nullptr) {
    give_file_segment_back(segment.id);
    return false;
  }
  file.listing->segment = segment.id;
  file.object = segment.range.begin;
  file.room = Layout::room_in(segment.range.size());
  return true;
}

// From here on, other threads' calls on the file wait for their turn.
void enter(ManagedFile& slot, ManagedFile&& file) {
  slot = std::move(file);
  managed.slots_used = std::max<size_t>(managed.slots_used, 1 + &slot - managed.slots->begin());
  ++managed.count;
  forget_descriptors(0, UINT_MAX);
}

// Through the program's own descriptor, since closing another would release its record locks.
long copy_in(int descriptor, size_t size, const Layout& layout) {
  const os::ScopedArray<store::Page> pages(kMiB / kPageSize);
  for (size_t offset = 0; offset < size;) {
    const long data = os::sys(SYS_lseek, descriptor, offset, SEEK_DATA);
    if (data == -ENXIO) break;
    if (!os::failed(data)) offset = align_down(data, kPageSize);
    const long count = os::sys_retrying(SYS_pread64, descriptor, pages.begin(), kMiB, offset);
    if (count <= 0 || offset + count > size) return count < 0 ? count : -EIO;
    // Only the file's end may leave part of a page.
    const size_t taken = offset + count == size ? align_up(count, kPageSize) : align_down(count, kPageSize);
    if (taken == 0) return -EIO;
    std::memset(at(address_of(pages.begin()) + count), 0, align_up(count, kPageSize) - count);
    for (const store::Page& page : std::span(pages.begin(), taken / kPageSize)) {
      if (const uint64_t sum = store::page_checksum(page); sum != 0) {
        *at<store::Page>(layout.contents().begin + offset) = page;
        at<uint64_t>(layout.sums())[offset / kPageSize] = sum;
      }
      offset += kPageSize;
    }
  }
  return 0;
}

// Reading a hole through the view would give it memory. For a small read, asking costs more than that.
bool copy_out(ByteRange range, Address to) {
  static constexpr std::array<std::byte, 64 * kKiB> kZeros{};
  const bool may_skip = range.size() >= kZeros.size();
  for (Address next = range.begin; next < range.end; next += kZeros.size()) {
    const ByteRange part = ByteRange::sized(next, kZeros.size()) & range;
    const bool is_hole = may_skip && from_next_data_in_file_segment(part).empty();
    if (!process::nv_copy(at(to + (next - range.begin)), is_hole ? kZeros.data() : at(next), part.size()))
      return false;
  }
  return true;
}

// The checksums stand for what the disk has, so that must have it, under that name, before they commit.
long fill(const ManagedFile& file, int descriptor, size_t size, const os::Text& path) {
  const long position = os::sys(SYS_lseek, descriptor, 0, SEEK_CUR);
  begin_filling(file.segment());
  long result = copy_in(descriptor, size, Layout(file.object, file.room));
  end_filling();
  os::sys(SYS_lseek, descriptor, position, SEEK_SET);
  if (result == 0) mark_with_store(descriptor, real_store_path().view());
  if (result == 0) result = os::sys_retrying(SYS_fsync, descriptor);
  if (result == 0) result = sync_directory_of(path.view());
  Record& record = *at<Record>(file.object);
  record.size = record.size_on_disk = size;
  record.room = file.room;
  record.path.assign(path.view());
  record.store.assign(real_store_path().view());
  return result;
}

}  // namespace

// A holder may be waiting for every running thread to notice a change of mappings.
FilesGuard::FilesGuard() {
  if (!managed.lock.try_lock()) {
    const process::Blocked blocked;
    managed.lock.lock();
  }
  has_sharers_ = lock_out_sharers();  // NOLINT(*-prefer-member-initializer): it needs the lock
}

FilesGuard::~FilesGuard() {
  finish_file_call();
  if (has_sharers_) let_sharers_in();
  managed.lock.unlock();
}

Record& ManagedFile::record() const {
  commit::acquire(key_of(*this));
  return *at<Record>(object);
}

void ManagedFile::publish() const { commit::publish_early(key_of(*this)); }

long ManagedFile::resize(size_t size) {
  if (size > room) {
    os::warn(record().path.view(), " cannot grow beyond ", room,
             " bytes until the program has unmapped and closed it (NVTHREADS_FILES)");
    return -EFBIG;
  }
  ++changes;
  zero({size, record().size});
  record().size = size;
  return 0;
}

long ManagedFile::write(size_t offset, Address from, size_t size) {
  const size_t old_size = record().size;
  const size_t end = ByteRange::sized(offset, size).end;
  if (size == 0) return 0;
  if (const long result = end > old_size ? resize(end) : 0; result != 0) return result;
  ++changes;
  note_file_change();
  if (process::nv_copy(at(contents().begin + offset), at(from), size)) return static_cast<long>(size);
  resize(old_size);
  return -EFAULT;
}

long ManagedFile::read(size_t offset, Address to, size_t size) const {
  const ByteRange part = ByteRange::sized(offset, size) & ByteRange{0, record().size};
  if (part.empty()) return 0;
  if (file_segment_at(to) != nullptr) note_file_change();
  return copy_out(ByteRange::sized(contents().begin + offset, part.size()), to)
             ? static_cast<long>(part.size())
             : -EFAULT;
}

void ManagedFile::zero(ByteRange offsets) {
  if (offsets.empty()) return;
  ++changes;
  note_file_change();
  const ByteRange range = ByteRange::sized(contents().begin + offsets.begin, offsets.size());
  const Address head_end = std::min(align_up(range.begin, kPageSize), range.end);
  const Address tail = std::max(align_down(range.end, kPageSize), head_end);
  std::memset(at(range.begin), 0, head_end - range.begin);
  if (head_end != tail) clear_in_file_segment({head_end, tail});
  std::memset(at(tail), 0, range.end - tail);
}

bool holds_any() { return managed.count != 0; }

uint64_t count_drops() { return managed.drops; }

bool are_parents() { return managed.is_child && holds_any(); }

std::span<ManagedFile> managed_files() { return std::span(*managed.slots).first(managed.slots_used); }

ManagedFile* find_managed(Inode inode) {
  for (ManagedFile& file : managed_files()) {
    if (file.object != 0 && file.inode == inode) return &file;
  }
  return nullptr;
}

ManagedFile* find_managed(Address address) {
  for (ManagedFile& file : managed_files()) {
    if (file.object != 0 && file.contents().contains(address)) return &file;
  }
  return nullptr;
}

ManagedFile* take(int descriptor, const struct stat& status, size_t needed, store::Error& error,
                  ByteRange place) {
  const os::Text path = path_of(descriptor);
  const auto refuse = [&](long code, const auto&... reason) {
    error.set(code, "cannot make ", path, " failure-atomic: ", reason...);
    return nullptr;
  };
  ManagedFile* const file = std::ranges::find(*managed.slots, Address{0}, &ManagedFile::object);
  if (file == managed.slots->end()) return refuse(ENFILE, kMostFiles, " files are already");
  ManagedFile taken;
  taken.inode = Inode::of(status);
  if (!claim(taken.inode, taken.claim, kLongestProbe)) return refuse(EBUSY, "another program has it mapped");
  if (has_sharers(taken.inode)) return refuse(EBUSY, "forked workers have it mapped");
  if (const long result = taken.place.open(path.c_str(), O_PATH); result != 0)
    return refuse(result, os::Errno{result});
  const auto size = static_cast<size_t>(status.st_size);
  needed = std::max(needed, size);
  if (!place.empty() && needed > Layout::room_in(place.size()))
    return refuse(EFBIG, "it has outgrown its place");
  if (!make_copy(place.empty() ? take_segment_for(needed) : take_file_segment_at(place), taken))
    return refuse(ENOMEM, "the store has no room for ", needed, " bytes (see ulimit -v)");
  enter(*file, std::move(taken));
  const long result = fill(*file, descriptor, size, path);
  if (result != 0) {
    drop(*file);
    return refuse(result, os::Errno{result});
  }
  offer_to_earlier_children(file->segment(), file->inode);
  return file;
}

void drop(ManagedFile& file) {
  remove_mark(file.record().path.text, file.record().store.view());
  heap::free_named(file.listing);
  give_file_segment_back(file.segment());
  forget(file);
}

void forget(ManagedFile& file) {
  file = {};
  ++managed.drops;
  --managed.count;
  forget_descriptors(0, UINT_MAX);
}

Opening opening_of(int descriptor) {
  const bool is_listed = static_cast<size_t>(descriptor) < std::size(managed.descriptors);
  uint32_t known = is_listed ? managed.descriptors[descriptor].load() : 0;
  if (known == 0) {
    struct stat status {};
    if (os::sys(SYS_fstat, descriptor, &status) != 0) return {};
    const ManagedFile* file = find_managed(Inode::of(status));
    const long flags = file != nullptr ? os::sys(SYS_fcntl, descriptor, F_GETFL) : 0;
    // The kernel refuses most calls on these by itself.
    if ((flags & O_PATH) != 0 || os::next_kept_descriptor(descriptor) == descriptor) return {};
    known = kKnown |
            (file != nullptr ? (1 + file - managed.slots->begin()) << kSlotShift | (flags & kFlagBits) : 0);
    if (is_listed) managed.descriptors[descriptor] = known;
  }
  const size_t slot = (known & ~kKnown) >> kSlotShift;
  return {slot != 0 ? &(*managed.slots)[slot - 1] : nullptr, static_cast<int>(known & kFlagBits)};
}

bool may_be_managed(int descriptor) {
  return holds_any() && descriptor >= 0 &&
         (static_cast<size_t>(descriptor) >= std::size(managed.descriptors) ||
          managed.descriptors[descriptor] != kKnown);
}

void forget_descriptors(unsigned first, unsigned last) {
  for (size_t each = first; each <= last && each < std::size(managed.descriptors); ++each) {
    if (managed.descriptors[each] != 0) managed.descriptors[each] = 0;
  }
}

bool borrow_late(Inode inode) {
  ManagedFile* const slot = std::ranges::find(*managed.slots, Address{0}, &ManagedFile::object);
  if (forking_parent() == 0 || slot == managed.slots->end()) return false;
  const FileSegment* segment = accept_offer(forking_parent(), inode);
  if (segment == nullptr) return false;
  ManagedFile borrowed;
  borrowed.object = segment->range.begin;
  borrowed.room = Layout::room_in(segment->range.size());
  borrowed.inode = inode;
  managed.is_child = true;
  enter(*slot, std::move(borrowed));
  return true;
}

}  // namespace nv::files
