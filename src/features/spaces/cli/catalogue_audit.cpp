#include "features/spaces/cli/catalogue_audit.h"

#include "cli/audit/segments.h"
#include "cli/report.h"
#include "heap/canary.h"
#include "heap/nested_arena.h"

namespace nv::spaces {
namespace {

using namespace cli;  // NOLINT(google-build-using-namespace): this file is a part of the command
using Member = SpaceDetails::Member;

class CatalogueReader {
 public:
  CatalogueReader(Reader& reader, Census& census, cli::Extension& owner)
      : reader_(reader), census_(census), owner_(owner) {}

  void read(std::span<const NamedObject> entries) {
    for (const bool of_segments : {true, false}) {
      for (const NamedObject& object : entries) {
        const bool is_segment = object.name.size() > 1 &&
                                (Kind{object.name[1]} == Kind::kSpace || Kind{object.name[1]} == Kind::kPool);
        if (is_segment == of_segments && !take(object))
          remove_hidden_name(reader_, census_, object,
                             "the catalogue's entry " + cli::quoted(object.name.substr(1)) + " is invalid",
                             is_segment ? "remove it; what its space or pool held is lost" : "remove it");
      }
    }
    if (orphans_ != 0)
      census_.notes.push_back(counted(orphans_, "record") +
                              " of the catalogue that a crash left without a space; the next " +
                              "program to use spaces or pools tidies up");
  }

 private:
  template <class Record>
  std::optional<Record> record_of(const NamedObject& object) {
    return object.size == sizeof(Record) ? std::optional(reader_.read<Record>(object.address)) : std::nullopt;
  }

  Segment& add_segment(store::SegmentId id, std::string title, heap::Arena arena) {
    Segment& segment = census_.segments[id];
    segment.title = std::move(title);
    segment.memory = {id, arena.metadata().begin, {}};
    segment.arena = arena;
    segment.owner = &owner_;
    return segment;
  }

  bool take_pool(const NamedObject& object, std::string_view name) {
    const auto record = record_of<PoolRecord>(object);
    if (!record || record->segment == 0 || record->segment >= kMaxPools || record->size > kLargestPool ||
        census_.segments.contains(record->segment))
      return false;
    Segment& pool = add_segment(record->segment, "pool " + cli::quoted(name), pool_arena(0, record->size));
    pool.header_size = sizeof(ObjectHeader);
    pool.name = name;
    pool.size = record->size;
    return true;
  }

  // Returns false if it is invalid.
  bool take(const NamedObject& object) {
    const std::optional<Entry> entry = Entry::of(object.name);
    if (!entry || entry->name().view() != object.name) return false;
    if (entry->kind == Kind::kPool) return entry->segment == 0 && take_pool(object, entry->text);
    if (entry->kind == Kind::kProgram) {
      const auto record = record_of<ProgramRecord>(object);
      return entry->segment == 0 && record && !is_pool(record->main) &&
             census_.segments.contains(record->main);
    }
    if (is_pool(entry->segment)) return false;
    if (entry->kind == Kind::kSpace) {
      if (!entry->text.empty() || object.size > kPageSize) return false;
      const std::string title = "space " + std::to_string(space_of_segment(entry->segment));
      Segment& space = add_segment(entry->segment, title, kSpaceArena);
      space.details = SpaceDetails{};
      space.name.resize(object.size);
      reader_.read(object.address, space.name.data(), space.name.size());
      return true;
    }
    const auto record = record_of<ObjectRecord>(object);
    const bool is_domain = entry->kind == Kind::kDomain;
    const bool is_member = is_domain || entry->kind == Kind::kObject;
    if (is_member ? !record : entry->kind != Kind::kGrant && entry->kind != Kind::kName) return false;
    if (is_domain &&
        (entry->text != std::to_string(record->address) || record->size != heap::kNestedBlockSize))
      return false;
    const auto space = census_.segments.find(entry->segment);
    if (space == census_.segments.end()) {
      ++orphans_;
      return true;
    }
    auto& details = std::any_cast<SpaceDetails&>(space->second.details);
    if (entry->kind == Kind::kGrant) details.grants.emplace_back(entry->text);
    if (is_member)
      details.members.push_back(
          {object, std::string(entry->text), {record->address, record->size}, is_domain});
    return true;
  }

  Reader& reader_;
  Census& census_;
  cli::Extension& owner_;
  size_t orphans_ = 0;
};

// Marks the block as named, if it starts there, is large enough, and is not yet another name's.
bool own(std::vector<Block>& blocks, Claim claim) {
  const Block* block = block_at(blocks, claim.address);
  return block != nullptr && block->address == claim.address && block->size >= claim.size &&
         std::exchange(blocks[block - blocks.data()].state, heap::BlockState::kNamed) !=
             heap::BlockState::kNamed;
}

std::vector<Claim> claims_of(const std::vector<Member>& members) {
  std::vector<Claim> claims;
  std::ranges::transform(members, std::back_inserter(claims), &Member::claim);
  return claims;
}

void audit_pool(Reader& reader, Census& census, Segment& pool) {
  Metadata::Audit result = audit_arena(reader, census, pool, pool.arena, pool.title, {}, heap::kTrailerSize);
  pool.blocks = std::move(result.blocks);
  if (own(pool.blocks, result.root))
    pool.objects.push_back({"root", result.root.size, 0, result.root.address + pool.header_size});
}

void match(Reader& reader, Census& census, Segment& space, std::vector<Block>& blocks,
           const std::vector<Member>& members) {
  for (const auto& [entry, name, claim, is_domain] : members) {
    if (!own(blocks, claim)) {
      remove_hidden_name(reader, census, entry,
                         (is_domain ? "a domain" : "the name " + cli::quoted(name)) + space.where() +
                             " has no block of its own at " + hexadecimal(claim.address),
                         is_domain ? "remove the domain" : "remove the name");
    } else if (is_domain) {
      std::any_cast<SpaceDetails&>(space.details).domains.push_back(claim.address);
    } else {
      space.objects.push_back({name, claim.size, 0, claim.address});
    }
  }
}

void audit_space(Reader& reader, Census& census, Segment& space) {
  auto& [grants, members, domains] = std::any_cast<SpaceDetails&>(space.details);
  std::map<Address, std::vector<Member>> inner;  // By the domain's block.
  std::vector<Member> outer;
  for (const Member& member : members) {
    if (member.is_domain) inner[member.claim.address];
  }
  for (const Member& member : members) {
    auto domain = inner.lower_bound(member.claim.address);
    const bool is_inner = !member.is_domain && domain != inner.begin() &&
                          member.claim.address - (--domain)->first < heap::kNestedBlockSize;
    (is_inner ? domain->second : outer).push_back(member);
  }
  Metadata::Audit result =
      audit_arena(reader, census, space, space.arena, space.title, claims_of(outer), heap::kTrailerSize);
  space.blocks = std::move(result.blocks);
  match(reader, census, space, space.blocks, outer);
  own(space.blocks, result.root);
  std::ranges::sort(domains);
  for (const auto& [block, names] : inner) {
    std::vector<Block> blocks;
    if (std::ranges::binary_search(domains, block))
      blocks = audit_arena(reader, census, space, heap::nested_arena(block),
                           "the domain at " + hexadecimal(block) + space.where(), claims_of(names))
                   .blocks;
    match(reader, census, space, blocks, names);
  }
  std::ranges::sort(space.objects, {}, &NamedObject::address);
  std::ranges::sort(grants);
}

}  // namespace

void read_catalogue(Reader& reader, Census& census, std::span<const NamedObject> entries,
                    cli::Extension& owner) {
  CatalogueReader(reader, census, owner).read(entries);
}

void audit_segments(Reader& reader, Census& census) {
  const auto is_ours = [](const auto& numbered) { return numbered.first < kMaxSegments; };
  if (const auto orphans = std::ranges::count_if(census.unlisted, is_ours); orphans != 0)
    census.notes.push_back(counted(orphans, "space or pool") +
                           " that a crash left without an entry in the catalogue; the next program to use "
                           "spaces or pools frees the extents");
  for (auto& [id, segment] : census.segments)
    is_pool(id) ? audit_pool(reader, census, segment) : audit_space(reader, census, segment);
}

}  // namespace nv::spaces
