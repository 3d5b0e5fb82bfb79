#include "cli/audit/metadata.h"

namespace nv::cli {

Metadata::Metadata(Reader& reader, const Memory& memory, heap::Arena arena)
    : reader_(reader),
      memory_(memory),
      arena_(arena),
      bytes_(arena.metadata().size() + heap::kSpanSize),
      shift_(align_up(address_of(bytes_.begin()), heap::kSpanSize) - arena.metadata().begin),
      copy_({arena.metadata().begin + shift_, arena.data().end + shift_}, arena.metadata().size()),
      pages_{arena.metadata().begin} {
  memory.for_each_page(reader, arena.metadata(), [&](Address address, const store::Page& page) {
    *at<store::Page>(address + shift_) = page;
    pages_.insert(address);
  });
}

void Metadata::touch(uint32_t span) {
  for (const Address end : {arena_.address_of_record(span), arena_.address_of_record(span + 1) - 1})
    pages_.insert(align_down(end, kPageSize));
}

// Its last span may become the end of a free extent. All else that changes is marked already.
void Metadata::deallocate(const Block& block) {
  for (const Address end : {block.address, block.range().end - 1}) touch(arena_.span_at(end));
  copy_.deallocate(block.address + shift_);
}

std::vector<Edit> Metadata::changes() const {
  std::vector<Edit> edits;
  for (const Address address : pages_) {
    const store::Page& page = *at<store::Page>(address + shift_);
    if (page != memory_.read<store::Page>(reader_, address)) edits.push_back(Edit::of(address, page));
  }
  return edits;
}

}  // namespace nv::cli
