// The kernel's record of the pages that a process has written, from Linux 6.7.
//
// A userfaultfd protects the pages, and the kernel itself serves the faults. So nothing waits for user space,
// and stacks, futexes and the buffers of system calls can be watched.
#pragma once

#include "os/files/file.h"
#include "os/files/opened.h"
#include "os/memory.h"

namespace nv::resume {

// For the calling process's address space. Any process may use it. Closing it ends all watching.
long open_watcher(os::File& watcher);

// All that was not being watched counts as written, until the next scan. Fails with EPERM for a shared
// mapping of a file that is only open for reading.
long watch_range(const os::File& watcher, ByteRange range);

// Appends what has been written since the last scan, for the process whose /proc/PID/pagemap this is. It
// skips mappings that are not being watched, or with `insists` fails for them with EPERM. After a failure,
// anything in the range may have been written.
long scan_written(const os::Opened& pagemap, ByteRange range, bool insists, os::Array<ByteRange>& written);

// The same for huge pages, in which any write counts for the whole. One that the process has not mapped is
// only listed as `absent`: protecting it takes a table of small pages, which the process would keep for good.
long scan_huge_pages(const os::Opened& pagemap, ByteRange range, bool insists, os::Array<ByteRange>& written,
                     os::Array<ByteRange>& absent);

// Returns whether all of the range was being watched.
bool unwatch_range(const os::File& watcher, ByteRange range);

}  // namespace nv::resume
