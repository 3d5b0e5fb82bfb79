// Finding the buffers that the gate's table describes for a call.
#pragma once

#include "process/gate/call.h"
#include "process/zone_owner.h"

namespace nv::process {

struct BufferVisitor {
  void (*visit)(void* context, ByteRange range, Access access);
  void* context;

  // Leaves out a buffer that is null or empty.
  void operator()(long pointer, size_t size, Access access) const;
};

void for_each_buffer(const Call& call, BufferVisitor visit);

}  // namespace nv::process
