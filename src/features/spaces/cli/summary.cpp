#include "features/spaces/cli/catalogue_audit.h"

#include "cli/report.h"

namespace nv::spaces {
namespace {

using cli::counted;
using cli::human_size;
using cli::Segment;

uint64_t stored_bytes(const Segment& segment) { return segment.memory.extents.size() * store::kExtentSize; }

const SpaceDetails& details_of(const Segment& space) {
  return std::any_cast<const SpaceDetails&>(space.details);
}

struct Summary final : cli::Section {
  void add_to(os::Json& json) const override {
    json.add_objects("spaces", spaces, [&](const Segment& space) {
      json.add("id", space_of_segment(space.memory.segment), "creator", space.name, "grants",
               details_of(space).grants, "stored_bytes", stored_bytes(space), "blocks", space.blocks.size(),
               "block_bytes", cli::total_size(space.blocks), "domains", details_of(space).domains.size());
      json.add_objects("objects", space.objects, [&](const auto& object) { cli::describe(object, json); });
    });
    json.add_objects("pools", pools, [&](const Segment& pool) {
      const auto root = [&] { cli::describe(pool.objects[0], json); };
      json.add("name", pool.name, "number", pool.memory.segment, "size", pool.size, "stored_bytes",
               stored_bytes(pool), "objects", pool.blocks.size(), "block_bytes", cli::total_size(pool.blocks),
               "root", pool.objects.empty() ? std::nullopt : std::optional(root));
    });
  }

  void print_lines() const override {
    if (!spaces.empty()) std::cout << "spaces   " << spaces.size() << '\n';
    if (!pools.empty()) std::cout << "pools    " << pools.size() << '\n';
  }

  void print_paragraphs(size_t most) const override {
    for (const Segment& space : spaces) {
      const SpaceDetails& details = details_of(space);
      std::cout << '\n'
                << space.title << ": " << human_size(stored_bytes(space)) << " stored, "
                << counted(space.blocks.size(), "block") << " taking "
                << human_size(cli::total_size(space.blocks))
                << (details.domains.empty() ? "" : ", " + counted(details.domains.size(), "domain"))
                << "\n  created by " << cli::printable(space.name) << '\n';
      for (const std::string& path : details.grants)
        std::cout << "  granted to " << cli::printable(path) << '\n';
      if (!space.objects.empty()) cli::print_objects(space.objects, most);
    }
    for (const Segment& pool : pools) {
      std::cout << '\n'
                << pool.title << ": number " << pool.memory.segment << ", of " << human_size(pool.size)
                << ", " << human_size(stored_bytes(pool)) << " stored, "
                << counted(pool.blocks.size(), "object") << " taking "
                << human_size(cli::total_size(pool.blocks)) << '\n';
      for (const cli::NamedObject& root : pool.objects)
        std::cout << "  a root of " << counted(root.size, "byte") << " at offset "
                  << cli::hexadecimal(root.address) << '\n';
    }
  }

  std::vector<Segment> spaces;  // Their objects are by name.
  std::vector<Segment> pools;
};

}  // namespace

std::unique_ptr<cli::Section> summarise(const cli::Census& census) {
  auto summary = std::make_unique<Summary>();
  for (const auto& [id, segment] : census.segments) {
    Segment& copy = (is_pool(id) ? summary->pools : summary->spaces).emplace_back(segment);
    std::ranges::sort(copy.objects, {}, &cli::NamedObject::name);
  }
  return summary;
}

}  // namespace nv::spaces
