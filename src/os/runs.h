// Splitting a sequence into runs.
#pragma once

#include <cstddef>

namespace nv::os {

// Calls visit(first, length) for each run of items, until it returns false. follows(index) says whether that
// item belongs with the one before.
template <class Follows, class Visit>
bool for_each_joined(size_t count, Follows follows, Visit visit) {
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    for (++end; end < count && follows(end);) ++end;
    if (!visit(begin, end - begin)) return false;
  }
  return true;
}

}  // namespace nv::os
