#include "features/spaces/objects.h"

#include "commit/segments/segments.h"
#include "features/spaces/catalogue.h"

namespace nv::spaces {
namespace {

using commit::window_vault;

heap::Named find_by_address(Kind kind, Address block) {
  return find_entry({kind, window_vault, os::Text::of(block).view()});
}

ObjectRecord* find_object_at(Address address) {
  const heap::Named name = find_by_address(Kind::kName, address);
  if (name.object == nullptr || name.size > kLongestText) return nullptr;
  auto* record =
      find_record<ObjectRecord>({Kind::kObject, window_vault, {static_cast<char*>(name.object), name.size}});
  return record != nullptr && record->address == address ? record : nullptr;
}

void remove_by_address(Kind kind, Address block) {
  if (void* entry = find_by_address(kind, block).object) remove_entry(entry);
}

// A name is found from its object too, so that freeing by address leaves no name behind.
bool add_object(std::string_view name, ObjectRecord record) {
  remove_by_address(Kind::kName, record.address);
  return add_entry({Kind::kName, window_vault, os::Text::of(record.address).view()},
                   std::as_bytes(std::span(name))) &&
         add_record({Kind::kObject, window_vault, name}, record);
}

void remove_object(ObjectRecord* record) {
  const Address address = record->address;
  remove_entry(record);
  remove_by_address(Kind::kName, address);
}

class OwnArena final : public Source {
  long allocate(Books& books, size_t size) override {
    const Address block = books.allocate(size);
    return block != 0 ? static_cast<long>(block) : -ENOMEM;
  }

  long check(Books& books, Address block) override {
    const size_t size = books.arena().size_of(block);
    return size == 0 || (size >= kGiB && find_by_address(Kind::kDomain, block).object != nullptr) ? -EINVAL
                                                                                                  : 0;
  }

  void deallocate(Books& books, Address block) override { books.deallocate(block); }
};
constinit OwnArena own;

}  // namespace

Source& own_arena() { return own; }

long find_or_allocate(std::string_view name, size_t size, Source& source) {
  Books books(window_vault, kSpaceArena);
  const Entry entry{Kind::kObject, window_vault, name};
  if (const auto* found = name.empty() ? nullptr : find_record<ObjectRecord>(entry))
    return found->size == size ? static_cast<long>(found->address) : -EEXIST;
  const long block = source.allocate(books, size);
  if (block < 0 || name.empty() || add_object(name, {static_cast<Address>(block), size})) return block;
  source.deallocate(books, block);
  return -ENOMEM;
}

long find_object(std::string_view name, size_t size) {
  const Books books(window_vault, kSpaceArena);
  const auto* found = find_record<ObjectRecord>({Kind::kObject, window_vault, name});
  return found == nullptr ? -ENOENT : found->size < size ? -EINVAL : static_cast<long>(found->address);
}

long free_object(std::string_view name, Address object, Source& source) {
  Books books(window_vault, kSpaceArena);
  ObjectRecord* named =
      name.empty() ? find_object_at(object) : find_record<ObjectRecord>({Kind::kObject, window_vault, name});
  if (!name.empty() && named == nullptr) return -ENOENT;
  if (named != nullptr && object != 0 && object != named->address) return -EINVAL;
  if (named != nullptr) object = named->address;
  if (const long result = source.check(books, object); result != 0) return result;
  if (named != nullptr) remove_object(named);
  source.deallocate(books, object);
  return 0;
}

void give_back_free_memory() {
  if (Books::has_much_idle(window_vault)) Books(window_vault, kSpaceArena).give_back();
}

long allocate_domain(size_t size) {
  Books books(window_vault, kSpaceArena);
  const long block = own_arena().allocate(books, size);
  if (block < 0 || add_record(Entry{Kind::kDomain, window_vault, os::Text::of(block).view()},
                              ObjectRecord{static_cast<Address>(block), size}))
    return block;
  books.deallocate(block);
  return -ENOMEM;
}

void free_domain(Address block) {
  Books books(window_vault, kSpaceArena);
  remove_by_address(Kind::kDomain, block);
  books.deallocate(block);
}

void free_names_in(ByteRange block) {
  const Books books(window_vault, kSpaceArena);
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.kind != Kind::kObject || entry.vault != window_vault) return;
    if (auto* record = record_in<ObjectRecord>(contents); block.contains(record->address))
      remove_object(record);
  });
}

void for_each_domain(void (*visit)(VaultId space, Address block)) {
  for_each_entry([&](const Entry& entry, const heap::Named& contents) {
    if (entry.kind == Kind::kDomain) visit(entry.vault, record_in<ObjectRecord>(contents)->address);
  });
}

}  // namespace nv::spaces
