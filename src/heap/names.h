// Named objects. A name is created, moved and freed in the region that does so to its object.
//
// Other threads see a name at once, so its thread publishes early, and whoever then looks the name up, and
// finds it or finds it gone, depends on that.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "heap/name_index.h"
#include "os/text.h"

namespace nv::heap {

struct Named {
  void* object = nullptr;
  size_t size = 0;
  uint32_t version = 0;
  uint16_t name_length = 0;
};

Named find_named(std::string_view name);
// Both return the object that has the name, whatever its size and version, or none if there is no room. If
// the name is new, the first gives it to a new zeroed object, and the second to `wanted`, a block without
// one. The first frees an object for which `is_unwanted` holds, and takes its name as new.
Named find_or_create(std::string_view name, size_t size, uint32_t version,
                     bool (*is_unwanted)(const Named&) = nullptr);
Named find_or_name(std::string_view name, Named wanted);
// For the runtime's own records, to which nothing points: a crash that loses the name loses the block too.
// Returns false if the name is taken, or there is no room.
bool add_named_copy(std::string_view name, std::span<const std::byte> contents);
// Gives the name of `object` to `replacement`, which may be the same block, with a new size. Frees the old
// one.
void replace_named(void* object, void* replacement, size_t size);
void free_named(void* object);
// Frees any other object that is called `to`. Returns 0, ENOENT or ENOMEM.
int rename(std::string_view from, std::string_view to);

// A note's hidden name is this, and then its object's address in decimal.
constexpr std::string_view kNotePrefix{"\0t0:", 4};
// A named object may have a note, which stays through a rename, and goes when the object is freed or resized.
// The first copies what fits, and returns the note's size. The second returns 0, EINVAL or ENOMEM.
size_t read_note(const void* object, std::span<std::byte> note);
int write_note(const void* object, std::span<const std::byte> note);

// See is_hidden_name().
enum class Names : uint8_t { kOrdinary, kHidden };
// Returns the next named object from the cursor, which starts at 0, or none. `name` has room for the longest.
Named next_named(size_t& cursor, char* name, Names kind = Names::kOrdinary);
// Calls visit(name, its object), which may free that.
template <class Visit>
void for_each_named(Names kind, Visit visit) {
  char name[NameRecord::kLongest + 1];
  Named named;
  for (size_t cursor = 0; (named = next_named(cursor, name, kind)).object != nullptr;)
    visit(std::string_view(&name[0], named.name_length), named);
}

// For reports, which can take no lock. The flusher has no view, and reads what has been published.
void read_for_report(bool on_flusher, ByteRange range, void* copy);
// Adds which byte of which named object that is, for the flusher.
bool describe_place(Address address, os::Text& text);
// Adds the object's name in quotes, and returns its size, if it has an ordinary name.
std::optional<size_t> quote_name(Address object, bool on_flusher, os::Text& text);

// Calls visit(record, the start of its name) until that returns true, and returns whether it did.
template <class Visit>
bool for_each_name(bool on_flusher, Visit visit) {
  const auto read = [=](ByteRange range, void* copy) {
    read_for_report(on_flusher, range, copy);
    return true;
  };
  return walk_names(name_index.size() * sizeof(NameRecord), read, visit);
}

}  // namespace nv::heap
