// A global that must never be destroyed, since other threads use it while exit handlers run.
#pragma once

namespace nv::os {

template <class T>
union Immortal {
  constexpr Immortal() : value() {}
  constexpr ~Immortal() {}  // NOLINT(modernize-use-equals-default): the default would be deleted
  T* operator->() { return &value; }
  T& operator*() { return value; }
  T value;
  char unused;  // It makes the union a literal type, which GCC 14 needs for constinit.
};

}  // namespace nv::os
