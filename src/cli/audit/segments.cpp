#include "cli/audit/segments.h"

#include "cli/extension.h"
#include "cli/report.h"
#include "heap/names.h"

namespace nv::cli {
namespace {

// Those of a name's object and of its text.
std::vector<Block> blocks_of(Reader& reader, const Census& census, const NamedObject& name) {
  std::vector<Block> blocks;
  for (const Address address : {name.address, reader.read<heap::NameRecord>(name.record).long_text()}) {
    if (const Block* block = census.block_at(address)) blocks.push_back(*block);
  }
  return blocks;
}

void hide(Reader& reader, Census& census, const std::vector<NamedObject>& names) {
  for (const NamedObject& name : names)
    std::ranges::copy(blocks_of(reader, census, name), std::back_inserter(census.catalogue));
  std::ranges::sort(census.catalogue, {}, &Block::address);
  std::erase_if(census.blocks,
                [&](const Block& block) { return block_at(census.catalogue, block.address) != nullptr; });
}

}  // namespace

void audit_segments(Reader& reader, Census& census) {
  const auto is_hidden = [](const NamedObject& object) { return heap::is_hidden_name(object.name); };
  std::vector<NamedObject> hidden;
  std::ranges::copy_if(census.objects, std::back_inserter(hidden), is_hidden);
  std::erase_if(census.objects, is_hidden);
  std::vector<NamedObject> of_features = hidden;
  std::erase_if(of_features,
                [](const NamedObject& object) { return object.name.starts_with(heap::kNotePrefix); });
  bool are_taken = of_features.empty();
  for (Extension* extension : extensions())
    are_taken |= extension->take_hidden_names(reader, census, of_features);
  // A feature's names go on with a letter. Any other is a name whose text was lost.
  for (const NamedObject& object : are_taken ? std::vector<NamedObject>() : of_features) {
    if (object.name.size() > 1 && object.name[1] >= 'a' && object.name[1] <= 'z') {
      census.needs_other_build = true;
    } else {
      remove_hidden_name(reader, census, object, "the name " + cli::quoted(object.name) + " is invalid",
                         "remove it");
    }
  }
  read_extent_tables(reader, census);
  for (Extension* extension : extensions()) extension->audit(reader, census);
  hide(reader, census, hidden);
  census.hidden_names = std::move(hidden);
  std::ranges::sort(census.hidden_names, {}, &NamedObject::name);
}

Metadata::Audit audit_arena(Reader& reader, Census& census, Holdings& holder, heap::Arena arena,
                            const std::string& title, std::vector<Claim> claims, size_t slack) {
  Metadata metadata(reader, holder.memory, arena);
  Metadata::Audit result = metadata.audit(title, std::move(claims), holder.header_size, slack);
  std::ranges::copy(result.findings, std::back_inserter(census.findings));
  for (Edit& edit : result.findings.empty() ? std::vector<Edit>() : metadata.changes()) {
    edit.address = provide_extent(census, holder.memory, edit.address);
    if (edit.address != 0) census.edits.push_back(std::move(edit));
  }
  return result;
}

void remove_hidden_name(Reader& reader, Census& census, const NamedObject& name, std::string damage,
                        std::string remedy) {
  census.found(std::move(damage), std::move(remedy), Edit::of(name.record, heap::NameRecord{}));
  for (const Block& block : blocks_of(reader, census, name))
    census.edits.push_back(edit_state(block, heap::BlockState::kAnonymous));
}

}  // namespace nv::cli
