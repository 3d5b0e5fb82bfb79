// Finding, in what is about to be committed, pointers that a later run could not follow.
#pragma once

namespace nv::checked {

void watch_for_dangling_pointers();

}  // namespace nv::checked
