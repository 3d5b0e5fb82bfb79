// The objects of a pool that is open. These return an id's bits through `object`.
#pragma once

#include "features/spaces/pools.h"

namespace nv::spaces {

long allocate_in_pool(Pool& pool, size_t size, ObjectId& object);
long find_pool_root(Pool& pool, size_t size, ObjectId& object);
long free_in_pool(ObjectId object);
long identify(Address address, ObjectId& object);

}  // namespace nv::spaces
