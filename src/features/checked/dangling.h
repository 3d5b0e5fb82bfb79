// Finding, in what is about to be committed, pointers that a later run could not follow.
#pragma once

namespace nv::checked {

// After a report, the program goes on unless it `stops`.
void watch_for_dangling_pointers(bool stops);

}  // namespace nv::checked
