#include "resume/handover.h"

#include <sys/mman.h>

#include <memory>

#include "os/line_reader.h"
#include "os/maps_line.h"
#include "process/life/thread.h"
#include "resume/aside.h"
#include "resume/mappings.h"
#include "resume/paths.h"

extern "C" [[gnu::visibility("hidden")]] const char nv_switch_begin[], nv_switch_end[];

namespace nv::resume {
namespace {

// Private memory is handed out from the zone's other end.
constexpr ByteRange kKept{os::kPrivateZone.end - kGiB, os::kPrivateZone.end};
constexpr Address kCodePlace = kKept.begin;
constexpr ByteRange kSwitchStack = ByteRange::sized(kKept.begin + kMiB, 512 * kKiB);
constexpr Address kHandoverPlace = kKept.begin + 2 * kMiB;
constexpr Address kVdsoPlace = kKept.begin + 8 * kMiB;
constexpr Address kStepsPlace = kKept.begin + 16 * kMiB;
constexpr Address kAddressesEnd = kKeysOfMemory.end - kPageSize;

void map_kept(Address address, size_t size) {
  const long result = os::sys(SYS_mmap, address, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (os::failed(result)) refuse("there is no room for its memory: ", os::Errno{result});
}

}  // namespace

Switch::Switch() {
  map_kept(kHandoverPlace, sizeof(Handover));
  std::construct_at(&handover());
}

Handover& Switch::handover() const { return *at<Handover>(kHandoverPlace); }

// Its code finds its data by their distance. Nothing calls it any more before the switch.
void Switch::move_vdso() {
  Vdso& vdso = handover().vdso;
  const size_t distance = kVdsoPlace - vdso.pages.begin;
  os::ScopedArray<ByteRange> parts;
  for (os::LineReader maps("/proc/self/maps"); const std::optional<std::string_view> text = maps.next();) {
    if (const os::MapsLine line = os::MapsLine::parse(*text); line.is_vdso()) parts.push_back(line.range);
  }
  for (const ByteRange& part : parts) {
    if (os::failed(os::sys(SYS_mremap, part.begin, part.size(), part.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                           part.begin + distance)))
      os::fatal(
          "cannot resume the job this time: the kernel has put its vDSO where the job has memory. Run it "
          "again");
  }
  for (ByteRange* range : {&vdso.pages, &vdso.image})
    *range = ByteRange::sized(range->begin + distance, range->size());
}

void Switch::plan(const os::File& memory, const Head& head) {
  const ByteRange copy_of_vdso = head.vdso;
  Vdso& vdso = handover().vdso = Vdso::find();
  bool is_in_the_way = copy_of_vdso.overlaps(vdso.pages);
  for (Reader reader(memory, Section::kMappings); !reader.is_done(); reader.take_bytes())
    is_in_the_way |= reader.take<SavedMapping>().range.overlaps(vdso.pages);
  if (is_in_the_way) move_vdso();

  std::array spared{kKept, is_in_the_way ? ByteRange{} : vdso.pages, ByteRange{kAddressesEnd, UINTPTR_MAX}};
  std::ranges::sort(spared, {}, &ByteRange::begin);
  Address done = 0;
  for (const ByteRange& range : spared) {
    if (done < range.begin) add(SYS_munmap, done, range.begin - done);
    done = std::max(done, range.end);
  }
  if (!copy_of_vdso.empty()) {
    add(SYS_mmap, copy_of_vdso.begin, copy_of_vdso.size(), PROT_READ | PROT_EXEC, MAP_SHARED | MAP_FIXED,
        head.memory_descriptor, copy_of_vdso.begin);
  }
  for (Reader reader(memory, Section::kMappings); !reader.is_done();) {
    const auto mapping = reader.take<SavedMapping>();
    const os::Text path = located(reader.take_bytes());
    if (mapping.descriptor < 0) {
      pending_.push_back({steps_.size(), paths_.size()});
      paths_.resize(paths_.size() + path.view().size() + 1);
      std::memcpy(&paths_[pending_.back().path], path.c_str(), path.view().size() + 1);
    }
    add(SYS_mmap, mapping.range.begin, mapping.range.size(), mapping.protection, mapping.flags | MAP_FIXED,
        mapping.descriptor, mapping.offset);
  }
}

void Switch::make(Address entry) {
  constexpr size_t kDescriptor = 4;
  std::string_view last_path;
  long file = -1;
  for (const auto& [step, offset] : pending_) {
    if (const std::string_view path = &paths_[offset]; path != std::exchange(last_path, path)) {
      file = Opened(os::Text::of(path), O_RDONLY).release();
      if (os::failed(file)) refuse("it needs ", path, ": ", os::Errno{file});
      add(SYS_close, file);
    }
    steps_[step].arguments[kDescriptor] = file;
  }
  map_kept(kCodePlace, kPageSize);
  map_kept(kSwitchStack.begin, kSwitchStack.size());
  map_kept(kStepsPlace, steps_.size() * sizeof(Step));
  std::copy(&nv_switch_begin[0], &nv_switch_end[0], at<char>(kCodePlace));
  std::ranges::copy(steps_, at<Step>(kStepsPlace));
  if (const long result = os::sys(SYS_mprotect, kCodePlace, kPageSize, PROT_READ | PROT_EXEC); result != 0)
    refuse("memory cannot be made executable: ", os::Errno{result});
  process::set_real_mask(~process::SignalSet{0});
  process::detach_from_memory();
  reinterpret_cast<void (*)(Address, size_t, Address, Address, Address)>(kCodePlace)(
      kStepsPlace, steps_.size(), entry, kHandoverPlace, kSwitchStack.end);
  __builtin_unreachable();
}

}  // namespace nv::resume
