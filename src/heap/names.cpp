#include "heap/names.h"

#include "heap/heap.h"
#include "heap/volatile_table.h"
#include "os/futex.h"
#include "os/text.h"
#include "store/checksum.h"

namespace nv::heap {
namespace {

constexpr int kBucketBits = 19;
// The area's last page is left to the layer below.
constexpr size_t kMaxNames = (kNameRange.size() - kPageSize) / sizeof(NameRecord);

// One more than the index of a record, so that 0 can end a list.
using Link = uint32_t;

// The volatile index: each record is on one chain by its name and on one by its object.
struct Node {
  commit::Key key;
  Address object;
  Link next_by_name;  // Or the next free record.
  Link next_by_object;
};

constinit os::Lock names_lock;
constinit VolatileTable<Node, 3> nodes;
constinit VolatileTable<Link, 4> buckets;
constinit Link records_used = 0;
constinit Link free_records = 0;

NameRecord& record_at(Link link) { return at<NameRecord>(kNameRange.begin)[link - 1]; }

commit::Key key_of(std::string_view name) {
  return store::checksum(std::as_bytes(std::span(name))) >> 2 | uint64_t{1} << 63;
}

size_t bucket_of(uint64_t value) { return (value * 0x9e3779b97f4a7c15) >> (64 - kBucketBits); }
Link& name_chain(commit::Key key) { return buckets[2 * bucket_of(key)]; }
Link& object_chain(Address object) { return buckets[2 * bucket_of(object) + 1]; }

char* long_text_of(const NameRecord& record) {
  char* text = nullptr;
  if (record.length > NameRecord::kInline) std::memcpy(&text, record.text, sizeof text);
  return text;
}

std::string_view name_of(const NameRecord& record) {
  const char* text = long_text_of(record);
  return {text != nullptr ? text : record.text, record.length};
}

bool reserve(Link count) {
  return count <= kMaxNames && buckets.reserve(size_t{2} << kBucketBits) && nodes.reserve(count + 1) &&
         commit::extend(kNameRange.begin + count * sizeof(NameRecord));
}

void link_object(Link link, Address object) {
  nodes[link].object = object;
  nodes[link].next_by_object = std::exchange(object_chain(object), link);
}

void index(Link link, commit::Key key) {
  nodes[link].key = key;
  nodes[link].next_by_name = std::exchange(name_chain(key), link);
  link_object(link, record_at(link).object);
}

Link unlink_object(const void* object) {
  Link* link = &object_chain(address_of(object));
  while (*link != 0 && nodes[*link].object != address_of(object)) link = &nodes[*link].next_by_object;
  if (*link == 0) os::fatal("the named object at ", os::Hex{address_of(object)}, " was freed twice");
  const Link found = std::exchange(*link, nodes[*link].next_by_object);
  commit::acquire(nodes[found].key);
  return found;
}

Named find(std::string_view name, commit::Key key) {
  commit::acquire(key);
  for (Link link = records_used == 0 ? 0 : name_chain(key); link != 0; link = nodes[link].next_by_name) {
    if (nodes[link].key != key || name_of(record_at(link)) != name) continue;
    return {at(record_at(link).object), record_at(link).size};
  }
  return {};
}

// A record whose freeing may still be lost must not come to hold another name.
Link take_record() {
  if (free_records != 0 && !commit::carries_dependence(nodes[free_records].key)) {
    return std::exchange(free_records, nodes[free_records].next_by_name);
  }
  return reserve(records_used + 1) ? ++records_used : 0;
}

void free_unnamed(void* object) {
  set_state(object, BlockState::kAnonymous);
  deallocate(object);
}

}  // namespace

Named find_named(std::string_view name) {
  const os::Locked locked(names_lock);
  return find(name, key_of(name));
}

Named find_or_create(std::string_view name, size_t size) {
  const commit::Key key = key_of(name);
  const os::Locked locked(names_lock);
  if (const Named found = find(name, key); found.object != nullptr) return found;

  const bool is_long = name.size() > NameRecord::kInline;
  void* object = allocate({size, 16, true, BlockState::kNamed});
  void* text =
      is_long && object != nullptr ? allocate({name.size(), 16, false, BlockState::kNameText}) : nullptr;
  const Link link = object != nullptr && is_long == (text != nullptr) ? take_record() : 0;
  if (link == 0) {
    if (object != nullptr) free_unnamed(object);
    if (text != nullptr) deallocate(text);
    return {};
  }
  NameRecord& record = record_at(link) = {address_of(object), size, static_cast<uint16_t>(name.size()), {}};
  if (is_long) std::memcpy(record.text, &text, sizeof text);
  std::memcpy(is_long ? text : record.text, name.data(), name.size());
  index(link, key);
  commit::publish_early(key);
  return {object, size};
}

void replace_named(void* object, void* replacement, size_t size) {
  const os::Locked locked(names_lock);
  const Link link = unlink_object(object);
  record_at(link).object = address_of(replacement);
  record_at(link).size = size;
  link_object(link, address_of(replacement));
  if (replacement != object) free_unnamed(object);
  commit::publish_early(nodes[link].key);
}

void free_named(void* object) {
  const os::Locked locked(names_lock);
  const Link link = unlink_object(object);
  Link* chain = &name_chain(nodes[link].key);
  while (*chain != link) chain = &nodes[*chain].next_by_name;
  *chain = std::exchange(nodes[link].next_by_name, std::exchange(free_records, link));
  if (char* text = long_text_of(record_at(link))) deallocate(text);
  record_at(link) = {};
  free_unnamed(object);
  commit::publish_early(nodes[link].key);
}

void recover_names(size_t area_size) {
  records_used = static_cast<Link>(std::min(area_size / sizeof(NameRecord), kMaxNames));
  if (records_used != 0 && !reserve(records_used)) os::fatal("there is no memory for the store's names");
  for (Link link = records_used; link != 0; --link) {
    if (record_at(link).object == 0) {
      nodes[link].next_by_name = std::exchange(free_records, link);
    } else {
      index(link, key_of(name_of(record_at(link))));
    }
  }
}

}  // namespace nv::heap
