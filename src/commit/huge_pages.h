// Huge pages for the working copy.
//
// Every thread's process maps each page for itself, and a small page of a memfd costs more than an anonymous
// one. A huge page takes one fault in each process, and one step to protect. Kernels give none to a memfd by
// default, but from Linux 6.1 they make one when asked.
#pragma once

#include "os/range.h"

namespace nv::commit {

constexpr size_t kHugePageSize = 2 * kMiB;

// While a store is being attached.
void look_for_huge_pages();
// False if the kernel has none, the administrator has turned them off, or they have lately been too slow.
bool are_huge_pages_worth_asking();
// Puts a huge page behind that aligned part of the heap, whose contents stay. `mapping` is where the calling
// thread has all of it in one shared mapping. Returns whether the kernel did.
bool make_huge(Address address, Address mapping);

}  // namespace nv::commit
