// A global that must never be destroyed, since other threads use it while exit handlers run.
#pragma once

namespace nv::os {

template <class T>
union Immortal {
  constexpr Immortal() : value() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): the default would be deleted
  T* operator->() { return &value; }
  T& operator*() { return value; }
  T value;
};

}  // namespace nv::os
