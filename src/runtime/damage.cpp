#include "runtime/damage.h"

#include "runtime/feature.h"

namespace nv::runtime {
namespace {

constexpr size_t kMostNamed = 5;

void add_objects_in_heap(ByteRange range, StoredNames& names) {
  names.for_each([&](const heap::NameRecord& record, std::string_view name) {
    if (range.overlaps(ByteRange::sized(record.object, record.size)) && !heap::is_hidden_name(name))
      names.add_name(name);
  });
  names.end_names();
}

void add_objects_in_extent(Address page, StoredNames& names) {
  store::ExtentRecord extent{};
  const store::ExtentIndex index = store::extent_of(store::page_of(page));
  if (!names.read(store::address_of_extent_record(index), &extent, sizeof extent) || extent.segment == 0)
    return void(names.message.add("a table of extents, or a free one"));
  const ByteRange offsets =
      ByteRange::sized(extent.chunk * store::kExtentSize + page % store::kExtentSize, kPageSize);
  for (Feature* feature : features()) {
    if (feature->describe_damage(extent.segment, offsets, names)) return;
  }
  names.message.add("part of segment ", extent.segment);
}

}  // namespace

bool StoredNames::read(Address address, void* to, size_t size) {
  const size_t count = ByteRange::sized(address, size).whole_pages().size() / kPageSize;
  std::array<uint64_t, 2> sums{};
  std::array<bool, 2> intact{};
  if (!snapshot_.read(store::page_of(address), std::span(pages_).first(count), sums, intact, ignored_))
    return false;
  std::memcpy(to, std::as_bytes(std::span(pages_)).data() + address % kPageSize, size);
  return true;
}

void StoredNames::add_name(std::string_view name) {
  if (++count_ <= kMostNamed) message.add(count_ == 1 ? "\"" : ", \"", name, "\"");
}

void StoredNames::end_names() const {
  if (count_ == 0) message.add("no named object");
  if (count_ > kMostNamed) message.add(" and ", count_ - kMostNamed, " more");
}

void name_damaged_objects(const char* store, store::Error& error) {
  const Address page = std::exchange(error.page, 0);
  if (page == 0) return;
  constexpr const char* kContents[] = {"the allocator's metadata", "the names", nullptr, nullptr};
  if (const char* contents = kContents[store::area_of(page)])
    return void(error.message.add("; it holds ", contents));
  // It is too large for a fault handler's stack.
  auto* names =
      std::construct_at(static_cast<StoredNames*>(os::map_private(sizeof(StoredNames))), error.message);
  if (names->open(store)) {
    error.message.add("; it holds ");
    store::area_of(page) == store::kExtentArea
        ? add_objects_in_extent(page, *names)
        : add_objects_in_heap(ByteRange::sized(page, kPageSize), *names);
  }
  std::destroy_at(names);
  os::unmap_private(names, sizeof *names);
}

}  // namespace nv::runtime
