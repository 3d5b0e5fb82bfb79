// Named objects. A name is created, moved and freed in the region that does so to its object.
//
// Other threads see a name at once, so its thread publishes early, and whoever then looks the name up, and
// finds it or finds it gone, depends on that.
#pragma once

#include <string_view>

#include "heap/layout.h"

namespace nv::heap {

struct Named {
  void* object = nullptr;
  size_t size = 0;
};

Named find_named(std::string_view name);
// Returns the object that has the name, whatever its size, or else a new zeroed one, or none if there is no
// room.
Named find_or_create(std::string_view name, size_t size);
// Gives the name of `object` to `replacement`, which may be the same block, with a new size. Frees the old
// one.
void replace_named(void* object, void* replacement, size_t size);
void free_named(void* object);

void recover_names(size_t area_size);

}  // namespace nv::heap
