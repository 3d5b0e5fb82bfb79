#include "cli/audit/metadata.h"

namespace nv::tool {

Books::Books(Reader& reader, const Memory& memory, heap::Arena arena)
    : reader_(reader),
      memory_(memory),
      arena_(arena),
      bytes_(arena.books().size() + heap::kSpanSize),
      shift_(align_up(address_of(bytes_.begin()), heap::kSpanSize) - arena.books().begin),
      copy_({arena.books().begin + shift_, arena.data().end + shift_}, arena.books().size()),
      pages_{arena.books().begin} {
  memory.for_each_page(reader, arena.books(), [&](Address address, const store::Page& page) {
    *at<store::Page>(address + shift_) = page;
    pages_.insert(address);
  });
}

void Books::touch(uint32_t span) {
  for (const size_t offset : {heap::Arena::books_for(span * heap::kSpanSize),
                              heap::Arena::books_for((span + 1) * heap::kSpanSize) - 1})
    pages_.insert(align_down(arena_.books().begin + offset, kPageSize));
}

// Its last span may become the end of a free extent. All else that changes is marked already.
void Books::deallocate(const Block& block) {
  for (const Address end : {block.address, block.range().end - 1})
    touch((end - arena_.data().begin) / heap::kSpanSize);
  copy_.deallocate(block.address + shift_);
}

std::vector<Edit> Books::changes() const {
  std::vector<Edit> edits;
  for (const Address address : pages_) {
    const store::Page& page = *at<store::Page>(address + shift_);
    if (page != memory_.read<store::Page>(reader_, address)) edits.push_back(Edit::of(address, page));
  }
  return edits;
}

}  // namespace nv::tool
