// Clearing threads' stacks in a program that has many.
//
// To punch a hole in the memfd, the kernel visits every process that maps it. If each of N threads did that
// for its stack, ending them would cost N squared. So a stack with few pages is overwritten instead, and is
// punched once that has become cheap, or too much is waiting.
#pragma once

#include "os/range.h"

namespace nv::process {

// With the table's lock held: makes the range read as zeros. Its pages go back to the system once it is
// unmapped.
long clear_stack(ByteRange range);

}  // namespace nv::process
