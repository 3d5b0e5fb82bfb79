// Parts of a private heap that the program has put to a use that copy-on-write cannot serve: a thread's
// stack, or pages that it protects itself. Every thread maps these straight onto the working copy, and they
// are not logged. A program with names could notice that after a crash, so it is refused instead.
#pragma once

namespace nv::commit {

// Maps those that the calling thread has not, or all of them into a new view.
void map_direct_ranges(bool new_view);

}  // namespace nv::commit
