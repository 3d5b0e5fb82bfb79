// A base for what must be neither copied nor moved, such as the guard of a scope.
#pragma once

namespace nv::os {

struct Pinned {
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
};

}  // namespace nv::os
