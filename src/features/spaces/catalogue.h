// Reading and changing the catalogue, and finding which program this one counts as there. Callers that could
// add the same entry take turns.
#pragma once

#include "features/spaces/layout.h"
#include "heap/names.h"

namespace nv::spaces {

// The longest text that any entry has room for.
constexpr size_t kLongestText = heap::NameRecord::kLongest - 16;

inline heap::Named find_entry(const Entry& entry) { return heap::find_named(entry.name().view()); }
// Returns false if there is no room.
bool add_entry(const Entry& entry, std::span<const std::byte> contents);
void remove_entry(void* contents);

// Ends the program, saying that the store is damaged.
[[noreturn]] void refuse_entry(const heap::Named& entry);
// Null for no entry. One of another size is refused.
template <class Record>
Record* record_in(const heap::Named& entry) {
  if (entry.object != nullptr && entry.size != sizeof(Record)) refuse_entry(entry);
  return static_cast<Record*>(entry.object);
}
template <class Record>
Record* find_record(const Entry& entry) {
  return record_in<Record>(find_entry(entry));
}
template <class Record>
bool add_record(const Entry& entry, const Record& record) {
  return add_entry(entry, std::as_bytes(std::span(&record, 1)));
}

// Calls visit(entry, its object), which may remove it.
template <class Visit>
void for_each_entry(Visit visit) {
  heap::for_each_named(heap::Names::kHidden, [&](std::string_view name, const heap::Named& named) {
    if (const std::optional<Entry> entry = Entry::of(name)) visit(*entry, named);
  });
}

// Call once, when the catalogue can be read. `chosen` is NVTHREADS_IDENTITY, or empty.
void set_identity(std::string_view chosen);
// The path by which the store knows the program.
std::string_view own_path();
// Where it lies now. That differs if it has moved.
std::string_view present_path();

}  // namespace nv::spaces
