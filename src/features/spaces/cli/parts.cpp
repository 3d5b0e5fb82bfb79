#include "features/spaces/cli/catalogue_audit.h"

#include "cli/report.h"

namespace nv::spaces {
namespace {

// A space's entries are there even if a crash has left them without the space.
cli::Part part_of(const cli::Census& census, SegmentId segment) {
  cli::Part part{segment, {}};
  const auto listed = census.segments.find(segment);
  for (const cli::NamedObject& object : census.hidden_names) {
    const std::optional<Entry> entry = Entry::of(object.name);
    if (entry && (is_pool(segment) ? entry->kind == Kind::kPool && entry->text == listed->second.name
                                   : entry->segment == segment))
      part.names.push_back(object);
  }
  return part;
}

}  // namespace

std::string Choice::title() const {
  return is_pool ? "pool called " + cli::quoted(wanted) : "space " + cli::printable(wanted);
}

const cli::Segment* Choice::find(const cli::Census& census) const {
  for (const auto& [id, segment] : census.segments) {
    if (spaces::is_pool(id) == is_pool &&
        wanted == (is_pool ? segment.name : std::to_string(space_of_segment(id))))
      return &segment;
  }
  return nullptr;
}

// Ids and pointers elsewhere carry the number, so the part cannot take another.
bool Choice::find_graft(const cli::Census& earlier, const cli::Census& present, cli::Graft& graft,
                        store::Error& error) const {
  const cli::Segment* then = find(earlier);
  if (then == nullptr) return error.set(ENOENT, "the snapshot has no ", title());
  const SegmentId segment = then->memory.segment;
  const auto holder = present.segments.find(segment);
  if (holder != present.segments.end() && holder->second.name != then->name) {
    return error.set(EEXIST, "cannot restore ", then->title, " alone: its number has gone to ",
                     is_pool ? holder->second.title : "a space of " + cli::printable(holder->second.name));
  }
  graft = {then->title, part_of(earlier, segment), {}};
  const cli::Segment* now = find(present);
  if (now != nullptr || !is_pool) graft.replaced = part_of(present, is_pool ? now->memory.segment : segment);
  return true;
}

}  // namespace nv::spaces
