// Allocating, freeing and identifying the objects of a pool.
#include "commit/segments/segments.h"
#include "commit/source.h"
#include "features/spaces/attachments.h"
#include "features/spaces/metadata.h"
#include "os/cpu.h"

namespace nv::spaces {
namespace {

// Calls work(metadata, whether it may write), with the pool attached.
template <class Work>
long with_metadata(Pool& pool, Work work) {
  const Hold hold = hold_on(pool);
  if (const long result = hold == Hold::kNone ? attach(pool, true) : 0; result != 0) return result;
  long result = 0;
  {
    Metadata metadata(pool.segment(), pool.arena());
    result = work(metadata, hold != Hold::kRead);
  }
  if (hold == Hold::kNone) detach(pool);
  return result;
}

// A block that is reused goes on counting, so a stale id stays stale for as long as it can. Any other starts
// anywhere.
long allocate(const Pool& pool, Metadata& metadata, size_t size, ObjectId& object) {
  if (commit::refuses_change("allocating in a pool")) return -EROFS;
  const auto make_header = [&](Address block) {
    const size_t offset = block + sizeof(ObjectHeader) - pool.address;
    const ObjectId freed{~at<ObjectHeader>(block)->id};
    const bool was_here = freed.pool() == pool.segment() && freed.offset() == offset;
    const uint64_t before = was_here ? freed.generation() : os::cycles() * 0x9e3779b97f4a7c15 >> 32;
    object = ObjectId::of(pool.segment(), before % (ObjectId::kGenerations - 1) + 1, offset);
    return ObjectHeader{size, object.bits};
  };
  return size <= kLargestPool && metadata.allocate(sizeof(ObjectHeader) + size, make_header) != 0 ? 0
                                                                                                  : -ENOMEM;
}

// Null unless a live object starts there.
ObjectHeader* header_of(const Metadata& metadata, Address object) {
  const Address block = object - sizeof(ObjectHeader);
  return metadata.arena().size_of(block) != 0 ? at<ObjectHeader>(block) : nullptr;
}

}  // namespace

long allocate_in_pool(Pool& pool, size_t size, ObjectId& object) {
  return with_metadata(pool, [&](Metadata& metadata, bool writes) {
    return writes ? allocate(pool, metadata, size, object) : -EACCES;
  });
}

long find_pool_root(Pool& pool, size_t size, ObjectId& object) {
  return with_metadata(pool, [&](Metadata& metadata, bool writes) -> long {
    // Finding the root makes the thread depend on its making, and on no other allocation.
    const commit::Key key = commit::key_in_segment(pool.segment(), 1);
    commit::acquire(key);
    heap::Arena::Root& root = metadata.arena().root();
    if (root.offset != 0) {
      object = {at<ObjectHeader>(pool.address + root.offset)->id};
      return root.size == size ? 0 : -EEXIST;
    }
    if (const long result = writes ? allocate(pool, metadata, size, object) : -EACCES; result != 0)
      return result;
    commit::begin_naming();
    root = {object.offset() - sizeof(ObjectHeader), size};
    commit::publish_early(key);
    return 0;
  });
}

long free_in_pool(ObjectId object) {
  if (commit::refuses_change("freeing in a pool")) return -EROFS;
  Pool& pool = pools.table[object.pool()];
  return with_metadata(pool, [&](Metadata& metadata, bool writes) -> long {
    ObjectHeader* header = header_of(metadata, pool.address + object.offset());
    if (header == nullptr || header->id != object.bits) return -ESTALE;
    if (!writes) return -EACCES;
    if (metadata.deallocate(address_of(header))) header->id = ~object.bits;
    return 0;
  });
}

long identify(Address address, ObjectId& object) {
  Pool* pool = pool_attached_at(address);
  if (pool == nullptr) return -EINVAL;
  return with_metadata(*pool, [&](const Metadata& metadata, bool /*writes*/) -> long {
    const ObjectHeader* header = header_of(metadata, address);
    if (header != nullptr) object = {header->id};
    return header != nullptr ? 0 : -EINVAL;
  });
}

}  // namespace nv::spaces
