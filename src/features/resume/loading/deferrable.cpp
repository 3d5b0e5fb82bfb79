#include "features/resume/loading/deferrable.h"

#include "features/resume/identity/inputs.h"
#include "features/resume/stored/job_map.h"
#include "process/life/rseq.h"
#include "process/memory/change.h"
#include "process/self.h"

namespace nv::resume {
namespace {

using process::Mapping;

// Where the kernel writes whenever it schedules each thread. The program may have given it a stack on the
// heap.
using KernelAreas = std::array<ByteRange, process::kMaxThreads>;
NV_SHARED_STATE(KernelAreas, kernel_areas, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool may_wait(const Mapping& entry) {
  return entry.is_anonymous() && !entry.is_runtimes && !entry.is_stack &&
         (entry.flags & MAP_GROWSDOWN) == 0 && (entry.protection & PROT_EXEC) == 0 &&
         entry.advice.lock == process::Advice::kUnlocked;
}

// Neighbours count as one, since a heap is made of many small mappings.
template <class Visit>
void for_each_waiting_run(Visit visit) {
  ByteRange run;
  Address end_of_file = 0;
  for (const Mapping& entry : process::mappings.all()) {
    if (entry.is_mapped() && !entry.is_anonymous()) end_of_file = entry.range.end;
    if (!may_wait(entry)) continue;
    if (entry.range.begin != run.end) {
      visit(run);
      // The C library's zeroed data follow its file, and the runtime's threads cannot take a fault.
      run.begin = entry.range.begin + (entry.range.begin == end_of_file ? kChunkSize : 0);
    }
    run.end = entry.range.end;
  }
  visit(run);
}

}  // namespace

void note_kernel_area() { kernel_areas[process::self.index] = process::rseq_area(); }

void describe_deferrable(const Description& description) {
  Writer section(Section::kDeferrable);
  if (description.watches_own_memory) return;
  os::ScopedArray<ByteRange> areas;
  // It was mapped before the runtime woke, and so counts as the program's.
  areas.push_back(room_of_inputs());
  for (const process::Thread& thread : process::all_threads()) {
    if (thread.live()) areas.push_back(kernel_areas[thread.index()]);
  }
  std::ranges::sort(areas, {}, &ByteRange::begin);
  const auto put = [&](ByteRange range) {
    range = {align_up(range.begin, kChunkSize), align_down(range.end, kChunkSize)};
    if (!range.empty()) section.put(range);
  };
  const ByteRange* area = areas.begin();
  for_each_waiting_run([&](ByteRange run) {
    for (; area != areas.end() && area->begin < run.end; ++area) {
      put({run.begin, area->begin});
      run.begin = std::max(run.begin, area->end);
      // It may reach into the next run.
      if (area->end > run.end) break;
    }
    put(run);
  });
}

}  // namespace nv::resume
