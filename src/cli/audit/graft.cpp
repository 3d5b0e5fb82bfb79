#include "cli/audit/graft.h"

#include "cli/audit/name_editor.h"
#include "cli/audit/segments.h"
#include "heap/names.h"
#include "store/holds/draft.h"

namespace nv::cli {
namespace {

std::string name_of_note(Address object) { return std::string(heap::kNotePrefix) + std::to_string(object); }

// Null if the object has no note.
const NamedObject* note_of(const Census& census, const NamedObject& object) {
  const std::string name = name_of_note(object.address);
  const auto note = std::ranges::lower_bound(census.hidden_names, name, {}, &NamedObject::name);
  return note != census.hidden_names.end() && note->name == name ? &*note : nullptr;
}

std::string contents_of(Reader& reader, const NamedObject& object) {
  std::string contents(object.size, '\0');
  reader.read(object.address, contents.data(), contents.size());
  return contents;
}

bool copy_extent(const store::Snapshot& earlier, Address from, const store::Snapshot& present, Address to,
                 store::Draft& draft, store::Error& error) {
  if (have_same_pages(earlier, from, present, to, store::kExtentPages)) return true;
  for (size_t offset = 0; offset < store::kExtentSize; offset += store::Draft::kGroupSize) {
    if (!draft.copy_group(earlier, store::page_of(from + offset), store::page_of(to + offset), error))
      return false;
  }
  return true;
}

// A chunk that both states have keeps its extent, so that snapshots go on sharing the pages that stay.
bool replace_extents(const Graft& graft, const StoredState& earlier, StoredState& present,
                     store::Draft& draft, store::Error& error) {
  const auto& wanted = earlier.census.segments.at(graft.wanted.segment).memory.extents;
  Memory memory{graft.wanted.segment, 0, {}};
  for (const auto& [extent, record] : present.census.extents) {
    if (record.segment == memory.segment && wanted.contains(record.chunk)) {
      memory.extents[record.chunk] = extent;
    } else if (record.segment == memory.segment || record.segment == graft.replaced.segment) {
      if (!draft.discard(store::range_of_extent(extent), error)) return false;
      present.census.edits.push_back(
          Edit::of(store::address_of_extent_record(extent), store::ExtentRecord{}));
    }
  }
  for (const auto& [chunk, extent] : wanted) {
    const Address to = provide_extent(present.census, memory, chunk * store::kExtentSize);
    if (to == 0) return error.set(ENOSPC, "the store has no free extent for ", graft.title);
    if (!copy_extent(earlier.snapshot, store::range_of_extent(extent).begin, present.snapshot, to, draft,
                     error))
      return false;
  }
  return true;
}

bool replace_names(const Graft& graft, const StoredState& earlier, StoredState& present,
                   store::Error& error) {
  Reader earlier_reader(earlier.snapshot);
  Reader present_reader(present.snapshot);
  NameEditor names(present_reader, present.census);
  for (const NamedObject& object : graft.replaced.names) {
    names.remove(object);
    if (const NamedObject* note = note_of(present.census, object)) names.remove(*note);
  }
  for (const NamedObject& object : graft.wanted.names) {
    const Address address = names.add(object.name, contents_of(earlier_reader, object));
    if (const NamedObject* note = note_of(earlier.census, object))
      names.add(name_of_note(address), contents_of(earlier_reader, *note));
  }
  return earlier_reader.is_sound(error) && present_reader.is_sound(error) &&
         (!names.has_lacked_room() ||
          error.set(ENOSPC, "the store has no room for the names of ", graft.title));
}

}  // namespace

bool apply_graft(const Graft& graft, const StoredState& earlier, StoredState& present, store::Draft& draft,
                 store::Error& error) {
  const auto write = [&](const Edit& edit) {
    return draft.write(edit.address, std::as_bytes(std::span(edit.bytes)), error);
  };
  return replace_extents(graft, earlier, present, draft, error) &&
         replace_names(graft, earlier, present, error) && std::ranges::all_of(present.census.edits, write);
}

}  // namespace nv::cli
