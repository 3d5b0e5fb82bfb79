// Named objects. A name is created, moved and freed in the region that does so to its object.
//
// Other threads see a name at once, so its thread publishes early, and whoever then looks the name up, and
// finds it or finds it gone, depends on that.
#pragma once

#include <string_view>

#include "heap/layout.h"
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
// Gives the name of `object` to `replacement`, which may be the same block, with a new size. Frees the old
// one.
void replace_named(void* object, void* replacement, size_t size);
void free_named(void* object);
// Frees any other object that is called `to`. Returns 0, ENOENT or ENOMEM.
int rename(std::string_view from, std::string_view to);

// A named object may have a note, which stays through a rename, and goes when the object is freed or resized.
// The first copies what fits, and returns the note's size. The second returns 0, EINVAL or ENOMEM.
size_t read_note(const void* object, std::span<std::byte> note);
int write_note(const void* object, std::span<const std::byte> note);

// See is_hidden_name().
enum class Names : uint8_t { kOrdinary, kHidden };
// Returns the next named object from the cursor, which starts at 0, or none. `name` has room for the longest.
Named next_named(size_t& cursor, char* name, Names kind = Names::kOrdinary);

// For reports, which can take no lock. The flusher has no view, and reads what has been published.
void read_for_report(bool on_flusher, ByteRange range, void* copy);
void for_each_name(bool on_flusher, bool (*visit)(void*, const NameRecord&, std::string_view),
                   void* argument);
// Calls visit(record, the start of its name) until that returns true.
template <class Visit>
void for_each_name(bool on_flusher, Visit visit) {
  const auto call = [](void* own, const NameRecord& record, std::string_view name) {
    return (*static_cast<Visit*>(own))(record, name);
  };
  for_each_name(on_flusher, call, &visit);
}
// The layer's part in commit::Client.
bool describe_place(Address address, os::Text& text);

void recover_names(size_t area_size);

}  // namespace nv::heap
