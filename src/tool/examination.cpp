#include "tool/examination.h"

#include "tool/report.h"

namespace nv::tool {
namespace {

const char* remedy_for(store::Damage damage) {
  switch (damage) {
    case store::Damage::kSuperblock:
      return "make a new one; the log cannot be read without it, so its commits are lost";
    case store::Damage::kHeld: return "drop it and the log; their commits are lost";
    case store::Damage::kLog: return "keep the commits before the damage; the later ones are lost";
    case store::Damage::kImageFile: break;
  }
  return "fill what is missing with zeros";
}

std::string what_lies_in(ByteRange range, const Census& census) {
  if (store::area_of(range.begin) == store::kSpanArea) return "the allocator's books";
  if (store::area_of(range.begin) == store::kNameArea) return "the names";
  constexpr size_t kMostNamed = 5;
  std::string text;
  size_t named = 0;
  size_t unnamed = 0;
  const Block* first = census.block_at(range.begin);
  const Address start = first != nullptr ? first->address : range.begin;
  for (auto object = std::ranges::lower_bound(census.objects, start, {}, &NamedObject::address);
       object != census.objects.end() && object->address < range.end; ++object) {
    if (++named <= kMostNamed) text += (text.empty() ? "" : ", ") + json_string(object->name);
  }
  for (auto block = std::ranges::lower_bound(census.blocks, start, {}, &Block::address);
       block != census.blocks.end() && block->address < range.end; ++block) {
    unnamed += block->state != heap::BlockState::kNamed ? 1 : 0;
  }
  if (named > kMostNamed) text += ", " + counted(named - kMostNamed, "more object");
  if (unnamed != 0) text += (text.empty() ? "" : " and ") + counted(unnamed, "unnamed block");
  return text.empty() ? "no live block" : text;
}

}  // namespace

void Examination::restart() { *this = {}; }

void Examination::found(store::Damage damage, const store::Error& error) {
  findings.push_back({std::string(error.message.view()), remedy_for(damage)});
}

void Examination::report_pages(const store::Snapshot& snapshot, ByteRange range) {
  const store::Area& area = store::kAreas[store::area_of(range.begin)];
  findings.push_back({std::string(snapshot.directory().path().view()) + "/" + name_of(area.file) +
                          " is damaged: it disagrees with " + name_of(area.sums_file) + " on " +
                          counted(range.size() / kPageSize, "page") + " from " + hexadecimal(range.begin) +
                          ", holding " + what_lies_in(range, census),
                      "accept the bytes as they are, although they may be wrong"});
}

void Examination::examine(const store::Snapshot& snapshot) {
  store::Error ignored;
  take_census(snapshot, census, ignored);
  if (findings.empty() && !snapshot.in_use() && !snapshot.directory().both_copies_intact())
    notes.emplace_back(
        "one of the superblock's two copies is torn or damaged; the next program to open the store rewrites "
        "it");
  Run run;
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    std::vector<ByteRange> damaged;
    for_each_data(snapshot, used_part(snapshot, area), [&](ByteRange range) {
      run.read(snapshot, range, ignored);
      for (size_t i = 0; i < run.pages.size(); ++i) {
        const ByteRange page = ByteRange::sized(range.begin + i * kPageSize, kPageSize);
        pages += run.sums[i] != 0 ? 1 : 0;
        if (run.intact[i]) continue;
        if (damaged.empty() || damaged.back().end != page.begin) damaged.push_back(page);
        damaged.back().end = page.end;
      }
      return true;
    });
    for (const ByteRange& range : damaged) report_pages(snapshot, range);
  }
  findings.insert(findings.end(), census.findings.begin(), census.findings.end());
}

}  // namespace nv::tool
