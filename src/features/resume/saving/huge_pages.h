// Transparent huge pages for the memory that would have them natively.
//
// Kernels give a memfd none by default, but from Linux 6.1 they make one of small pages when asked. The
// committer asks only where the job has every small page already, so the job never gets larger by it. The
// kernel drops each process's page table for that range, and the next fault there maps the huge page whole.
#pragma once

#include "os/range.h"
#include "process/threads.h"

namespace nv::resume {

constexpr size_t kHugePageSize = 2 * kMiB;

// For the committer, every moment. Returns whether it has more to do at once.
bool make_huge_pages();

bool is_in_huge_page(Address address);
// Has that thread's process map those that lie in the range, if the kernel allows.
void map_huge_pages_in(const process::Thread& thread, ByteRange range);
// Some of the memfd is discarded, which splits the huge pages there.
void forget_huge_pages(ByteRange range);

}  // namespace nv::resume
