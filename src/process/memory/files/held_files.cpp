#include "process/memory/files/held_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bitset>
#include <span>

#include "os/immortal.h"
#include "process/memory/advice.h"
#include "process/memory/files/file_handles.h"

namespace nv::process {
namespace {

constexpr size_t kMaxOpen = 1024;
// How many descriptors are gathered before they are given up, which interrupts every thread.
constexpr size_t kBatch = 64;

struct OpenFile {
  os::File file;
  dev_t device = 0;
  ino_t inode = 0;
  long access = 0;
  int number = 0;
};

struct HeldFile {
  size_t mapped_bytes = 0;
  int next = 0;        // In the list of vacant or of unused numbers.
  uint16_t place = 0;  // Among the open files, plus one.
  bool has_handle = false;
  bool is_listed = false;
};

struct HeldFiles {
  std::array<HeldFile, kMaxHandles> by_number{};  // Number 0 stands for no file.
  int numbers_used = 0;
  int first_vacant = 0;
  int first_unused = 0;

  os::Immortal<std::array<OpenFile, kMaxOpen>> open;
  size_t places_used = 0;
  size_t open_count = 0;
  size_t stuck_count = 0;  // Those that could not be given up the last time.
  os::Immortal<os::File> no_file;

  void forget_all() {
    for (OpenFile& each : std::span(*open).first(places_used)) each.file.forget();
    std::fill_n(by_number.begin(), numbers_used + 1, HeldFile{});
    numbers_used = first_vacant = first_unused = 0;
    places_used = open_count = stuck_count = 0;
  }
};
NV_SHARED_STATE(HeldFiles, held, /*fork=*/&HeldFiles::forget_all, /*resume=*/os::kKept);

std::span<OpenFile> used_places() { return std::span(*held.open).first(held.places_used); }

// Closing any descriptor of a file drops every record lock that the program holds on it.
bool has_record_locks(const os::File& file) {
  struct flock probe {};
  probe.l_type = F_WRLCK;
  return file.call(SYS_fcntl, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
}

int take_file_number() {
  if (held.first_vacant != 0) return std::exchange(held.first_vacant, held.by_number[held.first_vacant].next);
  return held.numbers_used + 1 < static_cast<int>(held.by_number.size()) ? ++held.numbers_used : 0;
}

void vacate_number(int number) {
  held.by_number[number] = {0, held.first_vacant};
  held.first_vacant = number;
}

void list_as_unused(int number) {
  if (std::exchange(held.by_number[number].is_listed, true)) return;
  held.by_number[number].next = std::exchange(held.first_unused, number);
}

// Returns whether the file has no descriptor any more.
bool try_to_close(HeldFile& entry) {
  if (entry.place == 0) return true;
  os::File& file = (*held.open)[entry.place - 1].file;
  if (has_record_locks(file)) return false;
  file.close();
  entry.place = 0;
  --held.open_count;
  return true;
}

// A file's own handle does not keep it.
bool counts_as_use(const Mapping& mapping) { return mapping.holds_file() && !mapping.is_runtimes; }

Mapping handle_entry(int number, Backing backing, size_t offset) {
  Mapping handle{ByteRange::sized(handle_of(number), kPageSize), backing, PROT_NONE, true};
  handle.is_runtimes = true;
  handle.offset = offset;
  return handle;
}

// Returns the file's number, or 0.
int hold_by_handle(Address page) {
  const int number = take_file_number();
  if (number == 0) return 0;
  if (os::failed(make_handle(page, handle_of(number)))) {
    vacate_number(number);
    return 0;
  }
  held.by_number[number].has_handle = true;
  return number;
}

}  // namespace

long hold_file(int descriptor) {
  struct stat status {};
  if (const long result = os::sys(SYS_fstat, descriptor, &status); os::failed(result)) return result;
  const long access = os::sys(SYS_fcntl, descriptor, F_GETFL) & (O_ACCMODE | O_APPEND | O_PATH);
  // Files such as a ring's look regular, and may share one inode.
  const bool is_known_by_inode = S_ISREG(status.st_mode) && status.st_size != 0;
  size_t place = held.places_used;
  for (OpenFile& each : used_places()) {
    if (!each.file.is_open()) {
      place = &each - held.open->data();
    } else if (is_known_by_inode && each.device == status.st_dev && each.inode == status.st_ino &&
               each.access == access) {
      return each.number;
    }
  }
  if (held.open_count >= held.stuck_count + kBatch || place == kMaxOpen) return -EMFILE;
  const int number = take_file_number();
  if (number == 0) return -ENOMEM;
  OpenFile& entry = (*held.open)[place];
  if (const long result = entry.file.duplicate(descriptor); os::failed(result)) {
    vacate_number(number);
    return result;
  }
  entry.device = status.st_dev;
  entry.inode = status.st_ino;
  entry.access = access;
  entry.number = number;
  held.places_used = std::max(held.places_used, place + 1);
  ++held.open_count;
  held.by_number[number].place = static_cast<uint16_t>(place + 1);
  list_as_unused(number);
  return number;
}

const os::File& held_file(int number) {
  return held.by_number[number].place != 0 ? (*held.open)[held.by_number[number].place - 1].file
                                           : *held.no_file;
}

bool hold_mapped_file(AddressSpaceChange& change, Address address) {
  if (!mappings.has_room()) return false;
  Mapping& entry = mappings.overlapping({address, address + 1}).front();
  if (entry.backing != Backing::kInherited) return true;
  const int number = hold_by_handle(entry.range.begin);
  if (number == 0) return false;
  change.record(handle_entry(number, Backing::kHandle, entry.range.begin));
  entry.backing = Backing::kFile;
  entry.source = number;
  entry.offset = 0;
  note_use_of_file(entry);
  if (entry.advice.lock != Advice::kUnlocked) {
    give_advice(entry);
    change.record_advice(entry, entry.advice);
  }
  return true;
}

void hold_first_mapping(Mapping& mapping) {
  mapping.source = hold_by_handle(mapping.range.begin);
  if (mapping.source == 0) return;
  mapping.offset = 0;
  mappings.put(handle_entry(mapping.source, Backing::kInherited, 0));
}

void note_use_of_file(const Mapping& mapping) {
  if (counts_as_use(mapping)) held.by_number[mapping.source].mapped_bytes += mapping.range.size();
}

void end_use_of_file(const Mapping& mapping) {
  if (!counts_as_use(mapping)) return;
  held.by_number[mapping.source].mapped_bytes -= mapping.range.size();
  if (held.by_number[mapping.source].mapped_bytes == 0) list_as_unused(mapping.source);
}

void close_unused_files(AddressSpaceChange& change) {
  while (held.first_unused != 0 && mappings.has_room()) {
    const int number = std::exchange(held.first_unused, held.by_number[held.first_unused].next);
    HeldFile& entry = held.by_number[number];
    entry.is_listed = false;
    if (entry.mapped_bytes != 0) continue;
    if (std::exchange(entry.has_handle, false)) {
      os::sys(SYS_munmap, handle_of(number), kPageSize);
      change.record({ByteRange::sized(handle_of(number), kPageSize)});
    }
    if (try_to_close(entry)) vacate_number(number);
  }
}

// What has moved into the memfd needs its file for as long as it lives, and so needs a handle.
void prepare_to_close_files(AddressSpaceChange& change) {
  std::bitset<kMaxOpen> is_copied;
  for (const Mapping& mapping : mappings.all()) {
    if (mapping.from_file && held.by_number[mapping.source].place != 0)
      is_copied[held.by_number[mapping.source].place - 1] = true;
  }
  for (size_t place = 0; place < held.places_used && mappings.has_room(); ++place) {
    const int number = (*held.open)[place].number;
    if (!is_copied[place] || held.by_number[number].has_handle) continue;
    Mapping handle = handle_entry(number, Backing::kFile, 0);
    handle.source = number;
    if (os::failed(apply_mapping(handle))) continue;
    held.by_number[number].has_handle = true;
    change.record(handle);
  }
  change.await_everyone();
}

void close_settled_files(AddressSpaceChange& change) {
  const uint64_t settled = seen_by_everyone();
  std::bitset<kMaxOpen> is_needed;
  for (Mapping& mapping : mappings.all()) {
    if (!mapping.holds_file() || held.by_number[mapping.source].place == 0) continue;
    const HeldFile& file = held.by_number[mapping.source];
    if (mapping.from_file ? !file.has_handle : mapping.mapped_at > settled) {
      is_needed[file.place - 1] = true;
    } else if (!mapping.from_file) {
      end_use_of_file(mapping);
      mapping.backing = Backing::kInherited;
      mapping.source = 0;
    }
  }
  for (size_t place = 0; place < held.places_used; ++place) {
    const OpenFile& each = (*held.open)[place];
    if (!each.file.is_open() || is_needed[place]) continue;
    try_to_close(held.by_number[each.number]);
    list_as_unused(each.number);
  }
  close_unused_files(change);
  held.stuck_count = held.open_count;
}

bool is_held_descriptor(int descriptor) {
  return memfd->number() == descriptor || std::ranges::any_of(used_places(), [&](const OpenFile& each) {
           return each.file.number() == descriptor;
         });
}

}  // namespace nv::process
