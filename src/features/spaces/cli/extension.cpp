// How spaces and pools join the commands.
#include "cli/report.h"
#include "features/spaces/cli/catalogue_audit.h"

namespace nv::spaces {
namespace {

using cli::Block;
using cli::Census;
using cli::Reader;
using cli::Segment;

constexpr cli::Dangling::Kind kAttached{"attached", " points to where a pool was attached, at "};
constexpr cli::Dangling::Kind kStale{"stale", " is the id of a freed object, "};

// The id in the header of a pool's block, or 0 if that could not be its id.
uint64_t read_id(Reader& reader, const Segment& pool, const Block& block) {
  const ObjectId id{pool.memory.read<ObjectHeader>(reader, block.address).id};
  const bool fits = id.pool() == pool.memory.segment && id.offset() == block.address + sizeof(ObjectHeader);
  return fits && id.generation() != 0 ? id.bits : 0;
}

class IdTracer final : public cli::Tracer {
 public:
  void add(Reader& reader, const Segment& segment) {
    pools_.resize(segment.memory.segment + 1);
    Pool& pool = pools_.back();
    pool.segment = &segment;
    for (const Block& block : segment.blocks) pool.ids.push_back(read_id(reader, segment, block));
    const size_t chunks = segment.memory.extents.empty() ? 0 : segment.memory.extents.rbegin()->first + 1;
    pool.written = {segment.arena.data().begin,
                    std::max(segment.arena.data().begin, chunks * store::kExtentSize)};
  }

 private:
  struct Pool {
    const Segment* segment = nullptr;
    std::vector<uint64_t> ids;  // For each block.
    ByteRange written;          // Where it can have had objects.
  };

  // A block whose header is damaged answers to any generation.
  Target follow(uint64_t word) const override {
    const ObjectId id{word};
    if (id.pool() >= pools_.size() || id.generation() == 0 || pools_[id.pool()].segment == nullptr) return {};
    const Pool& pool = pools_[id.pool()];
    const Address header = id.offset() - sizeof(ObjectHeader);
    const Block* block = pool.segment->block_at(header);
    if (block == nullptr) return {.dangles = pool.written.contains(header) ? &kStale : nullptr};
    const uint64_t current = pool.ids[block - pool.segment->blocks.data()];
    if (current != 0 && current != id.bits && block->address == header) return {.dangles = &kStale};
    return {pool.segment, block};
  }

  const cli::Dangling::Kind* judge_address(Address address) const override {
    return kAttachZone.contains(address) ? &kAttached : nullptr;
  }

  std::vector<Pool> pools_;  // By number.
};

class Extension final : public cli::Extension {
  bool take_hidden_names(Reader& reader, Census& census, std::span<const cli::NamedObject> names) override {
    census.swept_segments_end = kMaxSegments;
    read_catalogue(reader, census, names, *this);
    return true;
  }

  std::optional<size_t> largest_size_of(SegmentId segment) override {
    return segment < kMaxSegments ? std::optional(kSpaceRange.size()) : std::nullopt;
  }

  void audit(Reader& reader, Census& census) override { spaces::audit_segments(reader, census); }

  // An id's generation is nowhere else, so no repair could bring it back.
  void add_notes(Reader& reader, const Census& census, std::vector<std::string>& notes) override {
    for (const auto& numbered : census.segments) {
      const Segment& pool = numbered.second;
      if (!is_pool(numbered.first)) continue;
      const auto lacks_id = [&](const Block& block) { return read_id(reader, pool, block) == 0; };
      const auto first = std::ranges::find_if(pool.blocks, lacks_id);
      if (first == pool.blocks.end()) continue;
      notes.push_back("no id leads to " +
                      cli::counted(std::count_if(first, pool.blocks.end(), lacks_id), "block") +
                      pool.where() + ", from offset " + cli::hexadecimal(first->address) +
                      ": the header was overwritten, or a repair kept the block");
    }
  }

  std::unique_ptr<cli::Tracer> make_tracer(Reader& reader, const Census& census) override {
    if (census.segments.empty() || !is_pool(census.segments.begin()->first)) return nullptr;
    auto tracer = std::make_unique<IdTracer>();
    for (const auto& [id, segment] : census.segments) {
      if (is_pool(id)) tracer->add(reader, segment);
    }
    return tracer;
  }

  void free_block(Reader& reader, const Segment& segment, const Block& block,
                  std::vector<cli::Edit>& edits) override {
    if (const uint64_t id = is_pool(segment.memory.segment) ? read_id(reader, segment, block) : 0; id != 0)
      edits.push_back(cli::Edit::of(block.address + offsetof(ObjectHeader, id), ~id));
  }

  void identify(const Segment& segment, os::Json& json) override {
    const SegmentId id = segment.memory.segment;
    is_pool(id) ? json.add("pool", segment.name) : json.add("space", space_of_segment(id));
  }

  void add_flags(std::string_view command, cli::Syntax& syntax) override {
    if (command == "inspect") syntax.valued.insert(syntax.valued.end(), {"space", "root"});
    if (command == "restore") syntax.valued.insert(syntax.valued.end(), {"space", "pool"});
  }

  const char* amend_dump(const cli::Flags& flags, Dump& dump) override {
    const bool of_pool = flags.has("root");
    if (flags.has("space") && !flags.has("dump")) return "--space goes with --dump";
    if (of_pool && (flags.has("list") || flags.has("dump")))
      return "--list, --dump and --root exclude each other";
    if (!of_pool && !flags.has("space")) return nullptr;
    const Choice choice{of_pool, flags.value(of_pool ? "root" : "space")};
    if (of_pool) dump.object = dump.missing = "root";
    dump.missing_holder = choice.title();
    dump.find_holder = std::bind_front(&Choice::find, choice);
    return nullptr;
  }

  const char* choose_part(const cli::Flags& flags, FindGraft& find) override {
    const bool of_pool = flags.has("pool");
    if (of_pool && flags.has("space")) return "--space and --pool exclude each other";
    if (of_pool || flags.has("space"))
      find = std::bind_front(&Choice::find_graft, Choice{of_pool, flags.value(of_pool ? "pool" : "space")});
    return nullptr;
  }

  void summarise(Reader& /*reader*/, const Census& census, cli::Sections& sections) override {
    sections.push_back(spaces::summarise(census));
  }
} extension;
NV_EXTENSION(extension);

}  // namespace
}  // namespace nv::spaces
