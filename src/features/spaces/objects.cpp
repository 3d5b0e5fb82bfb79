#include "features/spaces/objects.h"

#include "commit/source.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/current_space.h"

namespace nv::spaces {
namespace {

heap::Named find_by_address(Kind kind, Address block) {
  return find_entry({kind, current_space(), os::Text::of(block).view()});
}

ObjectRecord* find_object_at(Address address) {
  const heap::Named name = find_by_address(Kind::kName, address);
  if (name.object == nullptr || name.size > kLongestText) return nullptr;
  auto* record = find_record<ObjectRecord>(
      {Kind::kObject, current_space(), {static_cast<char*>(name.object), name.size}});
  return record != nullptr && record->address == address ? record : nullptr;
}

void remove_by_address(Kind kind, Address block) {
  if (void* entry = find_by_address(kind, block).object) remove_entry(entry);
}

// A name is found from its object too, so that freeing by address leaves no name behind.
bool add_object(std::string_view name, ObjectRecord record) {
  remove_by_address(Kind::kName, record.address);
  return add_entry({Kind::kName, current_space(), os::Text::of(record.address).view()},
                   std::as_bytes(std::span(name))) &&
         add_record({Kind::kObject, current_space(), name}, record);
}

void remove_object(ObjectRecord* record) {
  const Address address = record->address;
  remove_entry(record);
  remove_by_address(Kind::kName, address);
}

class OwnArena final : public Source {
  long allocate(Metadata& metadata, size_t size) override {
    const Address block = metadata.allocate(size);
    return block != 0 ? static_cast<long>(block) : -ENOMEM;
  }

  long check(Metadata& metadata, Address block) override {
    const size_t size = metadata.arena().size_of(block);
    return size == 0 || (size >= kGiB && find_by_address(Kind::kDomain, block).object != nullptr) ? -EINVAL
                                                                                                  : 0;
  }

  void deallocate(Metadata& metadata, Address block) override { metadata.deallocate(block); }
};
NV_SHARED_STATE(OwnArena, own, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

Source& own_arena() { return own; }

long find_or_allocate(std::string_view name, size_t size, Source& source) {
  Metadata metadata(current_space(), kSpaceArena);
  const Entry entry{Kind::kObject, current_space(), name};
  if (const auto* found = name.empty() ? nullptr : find_record<ObjectRecord>(entry))
    return found->size == size ? static_cast<long>(found->address) : -EEXIST;
  if (commit::refuses_change("allocating in a space")) return -EROFS;
  const long block = source.allocate(metadata, size);
  if (block < 0 || name.empty() || add_object(name, {static_cast<Address>(block), size})) return block;
  source.deallocate(metadata, block);
  return -ENOMEM;
}

long find_object(std::string_view name, size_t size) {
  const Metadata metadata(current_space(), kSpaceArena);
  const auto* found = find_record<ObjectRecord>({Kind::kObject, current_space(), name});
  return found == nullptr ? -ENOENT : found->size < size ? -EINVAL : static_cast<long>(found->address);
}

long free_object(std::string_view name, Address object, Source& source) {
  if (commit::refuses_change("freeing in a space")) return -EROFS;
  Metadata metadata(current_space(), kSpaceArena);
  ObjectRecord* named = name.empty() ? find_object_at(object)
                                     : find_record<ObjectRecord>({Kind::kObject, current_space(), name});
  if (!name.empty() && named == nullptr) return -ENOENT;
  if (named != nullptr && object != 0 && object != named->address) return -EINVAL;
  if (named != nullptr) object = named->address;
  if (const long result = source.check(metadata, object); result != 0) return result;
  if (named != nullptr) remove_object(named);
  source.deallocate(metadata, object);
  return 0;
}

void give_back_free_memory() {
  if (Metadata::has_much_idle(current_space())) Metadata(current_space(), kSpaceArena).give_back();
}

long allocate_domain(size_t size) {
  Metadata metadata(current_space(), kSpaceArena);
  const long block = own_arena().allocate(metadata, size);
  if (block < 0 || add_record(Entry{Kind::kDomain, current_space(), os::Text::of(block).view()},
                              ObjectRecord{static_cast<Address>(block), size}))
    return block;
  metadata.deallocate(block);
  return -ENOMEM;
}

void free_domain(Address block) {
  Metadata metadata(current_space(), kSpaceArena);
  remove_by_address(Kind::kDomain, block);
  metadata.deallocate(block);
}

void free_names_in(ByteRange block) {
  const Metadata metadata(current_space(), kSpaceArena);
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.kind != Kind::kObject || entry.segment != current_space()) return;
    if (auto* record = record_in<ObjectRecord>(contents); block.contains(record->address))
      remove_object(record);
  });
}

void for_each_domain(void (*visit)(SegmentId space, Address block)) {
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.kind == Kind::kDomain) visit(entry.segment, record_in<ObjectRecord>(contents)->address);
  });
}

}  // namespace nv::spaces
