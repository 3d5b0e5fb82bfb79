#include "cli/audit/segments.h"

#include "cli/audit/extent_tables.h"
#include "cli/audit/metadata.h"
#include "cli/report.h"
#include "features/views/persistent.h"
#include "heap/canary.h"

namespace nv::cli {
namespace {

using spaces::Entry;
using spaces::Kind;
using views::kDomainPrefix;
using views::kPersistentBlockSize;

heap::Arena domain_in(Address block) {
  return heap::Arena(ByteRange::sized(align_up(block, 256 * kKiB), views::kPersistentSize));
}

class SegmentAuditor {
 public:
  SegmentAuditor(Reader& reader, Census& census) : reader_(reader), census_(census) {}

  void run() {
    const auto ordinary =
        std::stable_partition(census_.objects.begin(), census_.objects.end(),
                              [](const NamedObject& object) { return object.name[0] == '\0'; });
    const std::vector<NamedObject> entries(census_.objects.begin(), ordinary);
    census_.objects.erase(census_.objects.begin(), ordinary);
    for (const bool of_segments : {true, false}) {
      for (const NamedObject& object : entries) {
        const bool is_segment = object.name.size() > 1 &&
                                (Kind{object.name[1]} == Kind::kSpace || Kind{object.name[1]} == Kind::kPool);
        if (is_segment == of_segments && !take(object))
          remove(object, "the catalogue's entry " + json_string(object.name.substr(1)) + " is invalid",
                 is_segment ? "remove it; what its space or pool held is lost" : "remove it");
      }
    }
    if (orphans_ != 0)
      census_.notes.push_back(counted(orphans_, "record") +
                              " of the catalogue that a crash left without a space; the next " +
                              "program to use spaces or pools tidies up");
    read_extent_tables(reader_, census_);
    for (auto& [id, segment] : census_.segments)
      segment.is_pool() ? audit_pool(segment) : audit_space(segment);
    for (const NamedObject& object : census_.objects) {
      if (object.name.starts_with(kDomainPrefix) && object.version == 1 &&
          object.size == kPersistentBlockSize)
        audit(census_, domain_in(object.address),
              "the domain " + json_string(object.name.substr(kDomainPrefix.size())), {});
    }
    hide(entries);
  }

 private:
  // A name in a space, or a domain.
  struct Member {
    const NamedObject* entry;
    std::string_view name;
    Claim claim;
    bool is_domain;
  };

  template <class Record>
  std::optional<Record> record_of(const NamedObject& object) {
    return object.size == sizeof(Record) ? std::optional(reader_.read<Record>(object.address)) : std::nullopt;
  }

  Segment& add_segment(store::SegmentId id, std::string title, heap::Arena arena) {
    Segment& segment = census_.segments[id];
    segment.title = std::move(title);
    segment.memory = {id, arena.metadata().begin, {}};
    segment.arena = arena;
    return segment;
  }

  bool take_pool(const NamedObject& object, std::string_view name) {
    const auto record = record_of<spaces::PoolRecord>(object);
    if (!record || record->segment == 0 || record->segment >= spaces::kMaxPools ||
        record->size > spaces::kLargestPool || census_.segments.contains(record->segment))
      return false;
    Segment& pool =
        add_segment(record->segment, "pool " + json_string(name), spaces::pool_arena(0, record->size));
    pool.name = name;
    pool.size = record->size;
    return true;
  }

  // Returns false if it is invalid.
  bool take(const NamedObject& object) {
    const std::optional<Entry> entry = Entry::of(object.name);
    if (!entry || entry->name().view() != object.name) return false;
    if (entry->kind == Kind::kPool) return entry->segment == 0 && take_pool(object, entry->text);
    if (entry->kind == Kind::kNote) return entry->segment == 0;
    if (entry->kind == Kind::kProgram) {
      const auto record = record_of<spaces::ProgramRecord>(object);
      return entry->segment == 0 && record && !spaces::is_pool(record->main) &&
             census_.segments.contains(record->main);
    }
    if (spaces::is_pool(entry->segment)) return false;
    if (entry->kind == Kind::kSpace) {
      if (!entry->text.empty() || object.size > kPageSize) return false;
      const std::string title = "space " + std::to_string(spaces::space_of_segment(entry->segment));
      std::string& creator = add_segment(entry->segment, title, spaces::kSpaceArena).name;
      creator.resize(object.size);
      return reader_.read(object.address, creator.data(), creator.size()), true;
    }
    const auto record = record_of<spaces::ObjectRecord>(object);
    const bool is_domain = entry->kind == Kind::kDomain;
    const bool is_member = is_domain || entry->kind == Kind::kObject;
    if (is_member ? !record : entry->kind != Kind::kGrant && entry->kind != Kind::kName) return false;
    if (is_domain && (entry->text != std::to_string(record->address) || record->size != kPersistentBlockSize))
      return false;
    const auto space = census_.segments.find(entry->segment);
    if (space == census_.segments.end()) {
      ++orphans_;
    } else if (entry->kind == Kind::kGrant) {
      space->second.grants.emplace_back(entry->text);
    } else if (is_member) {
      members_[entry->segment].push_back({&object, entry->text, {record->address, record->size}, is_domain});
    }
    return true;
  }

  // Those of an entry's object and of its name's text.
  std::vector<Block> blocks_of(const NamedObject& entry) {
    std::vector<Block> blocks;
    for (const Address address : {entry.address, reader_.read<heap::NameRecord>(entry.record).long_text()}) {
      if (const Block* block = census_.block_at(address)) blocks.push_back(*block);
    }
    return blocks;
  }

  void remove(const NamedObject& entry, std::string damage, std::string remedy) {
    census_.found(std::move(damage), std::move(remedy), Edit::of(entry.record, heap::NameRecord{}));
    for (const Block& block : blocks_of(entry))
      census_.edits.push_back(edit_state(block, heap::BlockState::kAnonymous));
  }

  void hide(const std::vector<NamedObject>& entries) {
    for (const NamedObject& entry : entries)
      std::ranges::copy(blocks_of(entry), std::back_inserter(census_.catalogue));
    std::ranges::sort(census_.catalogue, {}, &Block::address);
    std::erase_if(census_.blocks,
                  [&](const Block& block) { return block_at(census_.catalogue, block.address) != nullptr; });
  }

  Metadata::Audit audit(Holdings& holder, heap::Arena arena, const std::string& title,
                        const std::vector<Member>& members, size_t slack = 0) {
    std::vector<Claim> claims;
    std::ranges::transform(members, std::back_inserter(claims), &Member::claim);
    Metadata metadata(reader_, holder.memory, arena);
    Metadata::Audit result = metadata.audit(title, std::move(claims), holder.header_size(), slack);
    std::ranges::copy(result.findings, std::back_inserter(census_.findings));
    for (Edit& edit : result.findings.empty() ? std::vector<Edit>() : metadata.changes()) {
      edit.address = provide_extent(census_, holder.memory, edit.address);
      if (edit.address != 0) census_.edits.push_back(std::move(edit));
    }
    return result;
  }

  // Marks the block as named, if it starts there, is large enough, and is not yet another name's.
  static bool own(std::vector<Block>& blocks, Claim claim) {
    const Block* block = block_at(blocks, claim.address);
    return block != nullptr && block->address == claim.address && block->size >= claim.size &&
           std::exchange(blocks[block - blocks.data()].state, heap::BlockState::kNamed) !=
               heap::BlockState::kNamed;
  }

  void audit_pool(Segment& pool) {
    Metadata::Audit result = audit(pool, pool.arena, pool.title, {}, heap::kTrailerSize);
    pool.blocks = std::move(result.blocks);
    if (own(pool.blocks, result.root))
      pool.objects.push_back({"root", result.root.size, 0, result.root.address + pool.header_size()});
  }

  void match(Segment& space, std::vector<Block>& blocks, const std::vector<Member>& members) {
    for (const auto& [entry, name, claim, is_domain] : members) {
      if (!own(blocks, claim)) {
        remove(*entry,
               (is_domain ? "a domain" : "the name " + json_string(name)) + space.where() +
                   " has no block of its own at " + hexadecimal(claim.address),
               is_domain ? "remove the domain" : "remove the name");
      } else if (is_domain) {
        space.domains.push_back(claim.address);
      } else {
        space.objects.push_back({std::string(name), claim.size, 0, claim.address});
      }
    }
  }

  void audit_space(Segment& space) {
    const std::vector<Member>& members = members_[space.memory.segment];
    std::map<Address, std::vector<Member>> inner;  // By the domain's block.
    std::vector<Member> outer;
    for (const Member& member : members) {
      if (member.is_domain) inner[member.claim.address];
    }
    for (const Member& member : members) {
      auto domain = inner.lower_bound(member.claim.address);
      const bool is_inner = !member.is_domain && domain != inner.begin() &&
                            member.claim.address - (--domain)->first < kPersistentBlockSize;
      (is_inner ? domain->second : outer).push_back(member);
    }
    Metadata::Audit result = audit(space, space.arena, space.title, outer, heap::kTrailerSize);
    space.blocks = std::move(result.blocks);
    match(space, space.blocks, outer);
    own(space.blocks, result.root);
    std::ranges::sort(space.domains);
    for (const auto& [block, names] : inner) {
      std::vector<Block> blocks;
      if (std::ranges::binary_search(space.domains, block))
        blocks = audit(space, domain_in(block), "the domain at " + hexadecimal(block) + space.where(), names)
                     .blocks;
      match(space, blocks, names);
    }
    std::ranges::sort(space.objects, {}, &NamedObject::address);
    std::ranges::sort(space.grants);
  }

  Reader& reader_;
  Census& census_;
  std::map<store::SegmentId, std::vector<Member>> members_;
  size_t orphans_ = 0;
};

}  // namespace

void audit_segments(Reader& reader, Census& census) { SegmentAuditor(reader, census).run(); }

}  // namespace nv::cli
