// Judging accesses and frees. Reports are in the manner of AddressSanitizer's, and draw on a memory of recent
// frees.
#include <dlfcn.h>

#include "arch/registers.h"
#include "features/checked/checked.h"
#include "features/checked/shadow.h"
#include "heap/heap.h"
#include "heap/name_index.h"
#include "process/life/death.h"
#include "process/process.h"
#include "process/self.h"

namespace nv::checked {
namespace {

using os::Hex;

struct FreeRecord {
  ByteRange object;
  Address caller;
  uint32_t thread;
  char name[36];
};

// A newer record takes the place of an older one. Threads may race for it, which at worst garbles a report.
constexpr int kRecordBits = 12;
using FreeRecords = std::array<FreeRecord, 1 << kRecordBits>;
NV_SHARED_STATE(FreeRecords, free_records, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(Address, last_noted, /*fork=*/os::kKept, /*resume=*/os::kKept);

FreeRecord& record_for(Address block) {
  return free_records[block * 0x9e3779b97f4a7c15 >> (64 - kRecordBits)];
}

// The metadata forgets where a large block began.
const FreeRecord* find_free(Address address) {
  const auto found = std::ranges::find_if(
      free_records, [=](const FreeRecord& each) { return each.object.contains(address); });
  return found != free_records.end() ? &*found : nullptr;
}

// The live object whose red zone the address is in, or the nearer of two.
Place nearest_object(Address address, const Place& here) {
  const bool was_unused = here.kind != Place::kFree || (here.segment == 0 && *shadow_of(address) == kRedZone);
  const Place before = here.kind == Place::kLive ? here
                       : was_unused              ? place_of(here.block.begin - 1)
                                                 : Place{};
  if (before.kind == Place::kLive && address < before.object.end) return before;
  const Place after =
      was_unused || here.block.end - address <= kRedZoneSize ? place_of(here.block.end) : Place{};
  if (before.kind != Place::kLive) return after;
  return after.kind == Place::kLive && after.object.begin - address <= address - before.object.end ? after
                                                                                                   : before;
}

os::Text position(Address address, ByteRange object) {
  os::Text text = os::Text::of(Hex{address}, " is located ");
  address < object.begin ? text.add(object.begin - address, " bytes before ")
  : address < object.end ? text.add(address - object.begin, " bytes inside of ")
                         : text.add(address - object.end, " bytes after ");
  return text.add(object.size(), "-byte region [", Hex{object.begin}, ",", Hex{object.end}, ")");
}

os::Text code_at(Address address) {
  Dl_info object{};
  if (dladdr(at(address), &object) == 0) return os::Text::of(Hex{address});
  return os::Text::of(Hex{address}, " (", object.dli_fname, "+", Hex{address - address_of(object.dli_fbase)},
                      ")");
}

void describe(Address address, const Place& here, const Place& near) {
  if (near.kind == Place::kLive) {
    os::Text line = position(address, near.object);
    name_object(near.segment, near.object.begin, false, line.add(": "));
    return os::print_line(line);
  }
  const FreeRecord* record = here.kind == Place::kFree ? find_free(address) : nullptr;
  if (record == nullptr) {
    os::Text line = os::Text::of(Hex{address}, " is located in ",
                                 here.kind == Place::kFree ? "free memory" : "the allocator's metadata");
    if (here.segment != 0) name_object(here.segment, 0, false, line.add(" of "));
    return os::print_line(line);
  }
  os::Text line = position(address, record->object);
  os::print_line(record->name[0] != '\0' ? line.add(": \"", &record->name[0], "\"") : line);
  os::warn("freed by thread T", record->thread, " here: ", code_at(record->caller - 1));
}

// Addresses are those of the calls, so that a symbolizer gives their lines.
[[noreturn]] void report(std::string_view kind, const os::Text& deed, Address address, const Place& near,
                         const Frame& frame) {
  const ucontext_t context = arch::context_of_caller(&frame);
  const Address pc = arch::program_counter(context);
  os::print_line(headline("ERROR", kind, address).add(" at pc ", Hex{pc}));
  process::report_denial(os::Text::of(deed, " thread T", process::self.index), context);
  const process::RuntimeScope scope;
  describe(address, place_of(address), near);
  os::fatal("SUMMARY: NVthreads: ", kind, " ", code_at(pc));
}

// Needs a RuntimeScope.
void note_free(ByteRange object, Address caller) {
  FreeRecord& record = record_for(last_noted = object.begin) = {object, caller, process::self.index, {}};
  if (heap::describe(at(object.begin)).state != heap::BlockState::kNamed) return;
  const os::Locked locked(heap::name_index);
  if (const heap::Link link = heap::name_index.find(at(object.begin))) {
    const std::string_view name = heap::name_of(heap::record_at(link));
    std::memcpy(record.name, name.data(), std::min(name.size(), sizeof record.name - 1));
  }
}

// `address` is the first byte that may not be used.
[[noreturn]] void report_access(const Access& access, Address address, const Frame& frame) {
  const Place here = place_of(address);
  const Place near = nearest_object(address, here);
  const bool was_freed = near.kind != Place::kLive && here.kind == Place::kFree &&
                         (here.segment != 0 || *shadow_of(address) != kRedZone);
  report(was_freed ? "heap-use-after-free" : "heap-buffer-overflow",
         os::Text::of(access.writes ? "WRITE" : "READ", " of size ", access.whole_size, " at ",
                      Hex{access.range.begin}),
         address, near, frame);
}

[[noreturn]] void report_free(Address address, const Frame& frame) {
  const Place here = place_of(address);
  report(here.kind == Place::kFree && here.block.begin == address ? "double-free" : "bad-free",
         os::Text::of("FREE of ", Hex{address}), address, here, frame);
}

}  // namespace

os::Text headline(std::string_view level, std::string_view kind, Address address) {
  return os::Text::of("==", process::program_pid(), "==", level, ": NVthreads: ", kind, " on address ",
                      Hex{address});
}

void confirm_free(Address block) {
  if (block != last_noted && record_for(block).object.begin == block) record_for(block) = {};
}

void check(const Access& access, const Frame& frame) {
  const Address address = access.range.begin;
  const Place place = place_of(address);
  if (place.kind != Place::kElsewhere) {
    if (!place.object.contains(address)) report_access(access, address, frame);
    if (access.range.end > place.object.end) report_access(access, place.object.end, frame);
  }
  // What is left of a large object is allowed as it comes to be used.
  if (heap::kHeapRange.contains(address) && access.range.size() <= kLongestScan)
    allow(place.kind == Place::kLive ? place.object & span_around(address) : span_around(address));
}

void check_free(Address object, Address caller, const Frame& frame) {
  const Place place = heap::kHeapRange.contains(object) ? place_of(object) : Place{};
  if (place.kind == Place::kElsewhere) return;
  if (place.object.begin != object) report_free(object, frame);
  const process::RuntimeScope scope;
  note_free(place.object, caller);
}

}  // namespace nv::checked
