#include "features/spaces/catalogue.h"

#include "heap/heap.h"

namespace nv::spaces {

// It is filled before it is named, since naming publishes it.
bool add_entry(const Entry& entry, std::span<const std::byte> contents) {
  void* object = heap::allocate({contents.size(), 16, true});
  if (object == nullptr) return false;
  std::memcpy(object, contents.data(), contents.size());
  if (heap::find_or_name(entry.name().view(), {object, contents.size()}).object == object) return true;
  heap::deallocate(object);
  return false;
}

void remove_entry(void* contents) { heap::deallocate(contents); }

void refuse_entry(const heap::Named& entry) {
  heap::refuse_metadata("the catalogue's entry at ", address_of(entry.object));
}

}  // namespace nv::spaces
