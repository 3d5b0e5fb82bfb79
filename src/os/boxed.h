// An object that is too large for the runtime's stacks, in private memory of its own.
#pragma once

#include <memory>

#include "os/memory.h"
#include "os/pinned.h"

namespace nv::os {

template <class T>
class Boxed : Pinned {
 public:
  Boxed() : object_(std::construct_at(static_cast<T*>(map_private(sizeof(T))))) {}
  ~Boxed() {
    std::destroy_at(object_);
    unmap_private(object_, sizeof(T));
  }

  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }

 private:
  T* object_;
};

}  // namespace nv::os
