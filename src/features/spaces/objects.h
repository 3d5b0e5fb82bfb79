// The objects of the calling thread's space, and their names.
#pragma once

#include "features/spaces/metadata.h"

namespace nv::spaces {

// Where blocks come from: the space's own arena, or that of a domain in it.
class Source {
 public:
  // Returns a zeroed block, or a negated errno value.
  virtual long allocate(Metadata& metadata, size_t size) = 0;
  // Returns 0 if the caller may free the block.
  virtual long check(Metadata& metadata, Address block) = 0;
  virtual void deallocate(Metadata& metadata, Address block) = 0;

 protected:
  ~Source() = default;
};
Source& own_arena();

// Both return the address. For the first, `name` may be empty.
long find_or_allocate(std::string_view name, size_t size, Source& source);
long find_object(std::string_view name, size_t size);
// One of `name` and `object` may be empty.
long free_object(std::string_view name, Address object, Source& source);
void give_back_free_memory();

// A domain is a block with an entry of its own. The first returns its address.
long allocate_domain(size_t size);
void free_names_in(ByteRange block);
void free_domain(Address block);
void for_each_domain(void (*visit)(SegmentId space, Address block));

}  // namespace nv::spaces
