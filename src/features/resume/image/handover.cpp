#include "features/resume/image/handover.h"

#include <sys/mman.h>

#include <memory>

#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "os/files/maps_line.h"
#include "process/life/thread.h"

namespace nv::resume {
namespace {

// Private memory is handed out from the zone's other end.
constexpr ByteRange kKept{os::kPrivateZone.end - kGiB, os::kPrivateZone.end};
constexpr Address kCodePlace = kKept.begin;
constexpr ByteRange kSwitchStack = ByteRange::sized(kKept.begin + kMiB, 512 * kKiB);
constexpr Address kHandoverPlace = kKept.begin + 2 * kMiB;
constexpr Address kVdsoPlace = kKept.begin + 8 * kMiB;
constexpr Address kStepsPlace = kKept.begin + 16 * kMiB;
constexpr Address kPathsPlace = kKept.begin + 256 * kMiB;
static_assert(kPiecesPlace == kKept.begin + 512 * kMiB);
// Stands for the descriptor that the last step to open a file has got.
constexpr long kOpenedFile = -2;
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
  for (os::MapsReader maps("/proc/self/maps"); const std::optional<os::MapsLine> line = maps.next();) {
    if (line->is_vdso()) parts.push_back(line->range);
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

// Each is open only while it is mapped, since a job may map more files than it can open.
void Switch::map_file(const SavedMapping& mapping, const os::Text& path) {
  if (const Opened file(path, O_RDONLY); !file.is_open())
    refuse("it needs ", path, ": ", os::Errno{file.number()});
  add(SYS_open, kPathsPlace + paths_.size(), O_RDONLY);
  add(SYS_mmap, mapping.range.begin, mapping.range.size(), mapping.protection, mapping.flags | MAP_FIXED,
      kOpenedFile, mapping.offset);
  add(SYS_close, kOpenedFile);
  add_path(paths_, path.view());
}

void Switch::plan(const os::File& memory, const Head& head, int library) {
  const Renumbering& renumbering = handover().renumbering;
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
        renumbering(head.memory_descriptor), copy_of_vdso.begin);
  }
  for (Reader reader(memory, Section::kMappings); !reader.is_done();) {
    const auto mapping = reader.take<SavedMapping>();
    const os::Text path = located(reader.take_bytes());
    if (mapping.descriptor == SavedMapping::kByPath) {
      map_file(mapping, path);
      continue;
    }
    add(SYS_mmap, mapping.range.begin, mapping.range.size(), mapping.protection, mapping.flags | MAP_FIXED,
        mapping.descriptor == SavedMapping::kLibrary ? library : renumbering(mapping.descriptor),
        mapping.offset);
  }
  add(SYS_close, library);
}

void Switch::make(Address entry) {
  constexpr size_t kMappedFile = 4;
  // The kernel gives out the lowest number that is free.
  const int free_number = Opened(os::Text::of("/"), O_PATH).number();
  if (free_number < 0) refuse("its descriptors do not fit (see ulimit -n)");
  for (Step& step : steps_) {
    long& descriptor = step.arguments[step.number == SYS_mmap ? kMappedFile : 0];
    if (descriptor == kOpenedFile) descriptor = free_number;
  }
  map_kept(kPathsPlace, paths_.size() + 1);
  std::ranges::copy(paths_, at<char>(kPathsPlace));
  map_kept(kCodePlace, kPageSize);
  map_kept(kSwitchStack.begin, kSwitchStack.size());
  map_kept(kStepsPlace, steps_.size() * sizeof(Step));
  constexpr std::string_view kFailure =
      "nvthreads: cannot map the job's memory (see ulimit -v and vm.max_map_count)\n";
  const arch::CallRunner run = arch::copy_call_runner(kCodePlace, kFailure);
  std::ranges::copy(steps_, at<Step>(kStepsPlace));
  if (const long result = os::sys(SYS_mprotect, kCodePlace, kPageSize, PROT_READ | PROT_EXEC); result != 0)
    refuse("memory cannot be made executable: ", os::Errno{result});
  process::set_real_mask(~process::SignalSet{0});
  process::detach_from_memory();
  run(at<Step>(kStepsPlace), steps_.size(), entry, kHandoverPlace, kSwitchStack.end, kFailure.size());
  __builtin_unreachable();
}

}  // namespace nv::resume
