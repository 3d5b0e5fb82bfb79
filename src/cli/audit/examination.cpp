#include "cli/audit/examination.h"

#include <memory>

#include "cli/extension.h"
#include "cli/report.h"
#include "store/holds/snapshot_files.h"

namespace nv::cli {
namespace {

const char* remedy_for(store::Damage damage) {
  switch (damage) {
    case store::Damage::kSuperblock:
      return "make a new one; the log cannot be read without it, so its commits are lost";
    case store::Damage::kPending: return "drop it and the log; their commits are lost";
    case store::Damage::kLog: return "keep the commits before the damage; the later ones are lost";
    case store::Damage::kImageFile: break;
  }
  return "fill what is missing with zeros";
}

std::string objects_in(ByteRange range, const Holdings& holder) {
  constexpr size_t kMostNamed = 5;
  std::string text;
  size_t named = 0;
  size_t unnamed = 0;
  const Block* first = holder.block_at(range.begin);
  const Address start = first != nullptr ? first->address : range.begin;
  for (auto object = std::ranges::lower_bound(holder.objects, start, {}, &NamedObject::address);
       object != holder.objects.end() && object->address < range.end; ++object) {
    // A nested arena's block has many.
    if (object->address != start + holder.header_size && object->address + object->size <= range.begin)
      continue;
    if (++named <= kMostNamed) text += (text.empty() ? "" : ", ") + cli::quoted(object->name);
  }
  for (auto block = std::ranges::lower_bound(holder.blocks, start, {}, &Block::address);
       block != holder.blocks.end() && block->address < range.end; ++block) {
    unnamed += block->state != heap::BlockState::kNamed ? 1 : 0;
  }
  if (named > kMostNamed) text += ", " + counted(named - kMostNamed, "more object");
  if (unnamed != 0) text += (text.empty() ? "" : " and ") + counted(unnamed, "unnamed block");
  return text;
}

// The range lies in one extent.
std::string what_an_extent_holds(ByteRange range, const Census& census) {
  const store::ExtentIndex extent = store::extent_of(store::page_of(range.begin));
  if (store::is_table(extent)) return "a table of extents";
  const auto record = census.extents.find(extent);
  if (record == census.extents.end() || !census.segments.contains(record->second.segment))
    return "nothing of any listed segment";
  const Segment& segment = census.segments.at(record->second.segment);
  range = ByteRange::sized(
      segment.memory.base + record->second.chunk * store::kExtentSize + range.begin % store::kExtentSize,
      range.size());
  if (segment.arena.metadata().overlaps(range)) return "the metadata of " + segment.title;
  std::string text = objects_in(range, segment);
  if (text.empty())
    text = segment.block_at(range.begin) != nullptr ? "part of a nested arena" : "no live block";
  return text + segment.where();
}

std::string what_lies_in(ByteRange range, const Census& census) {
  if (store::area_of(range.begin) == store::kSpanArea) return "the allocator's metadata";
  if (store::area_of(range.begin) == store::kNameArea) return "the names";
  if (store::area_of(range.begin) == store::kExtentArea) return what_an_extent_holds(range, census);
  std::string text = objects_in(range, census);
  if (std::ranges::any_of(census.catalogue,
                          [&](const Block& block) { return block.range().overlaps(range); }))
    text += (text.empty() ? "" : " and ") + std::string("the library's own records");
  return text.empty() ? "no live block" : text;
}

}  // namespace

void Examination::restart() { *this = {}; }

void Examination::found(store::Damage damage, const store::Error& error) {
  findings.push_back({std::string(error.message.view()), remedy_for(damage)});
}

void Examination::report_pages(const store::Snapshot& snapshot, ByteRange range) {
  damaged_pages_.push_back(range);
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
  audit_canaries(snapshot, census);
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
        const bool starts_extent = area == store::kExtentArea && page.begin % store::kExtentSize == 0;
        if (damaged.empty() || damaged.back().end != page.begin || starts_extent) damaged.push_back(page);
        damaged.back().end = page.end;
      }
      return true;
    });
    for (const ByteRange& range : damaged) report_pages(snapshot, range);
  }
  findings.insert(findings.end(), census.findings.begin(), census.findings.end());
  notes.insert(notes.end(), census.notes.begin(), census.notes.end());
  Reader reader(snapshot);
  for (Extension* extension : extensions()) {
    pages += extension->examine(reader, findings, notes);
    extension->add_notes(reader, census, notes);
  }
}

bool Examination::is_sound(const std::string& path, const char* name, store::Error& error) const {
  const auto state = std::make_unique<store::Snapshot>();
  Run run;
  const auto is_readable = [&](ByteRange pages) {
    return for_each_data(*state, pages, [&](ByteRange range) { return run.read(*state, range, error); });
  };
  return store::verify_snapshot(path.c_str(), name, error) && state->hold(path.c_str(), {name}, error) &&
         std::ranges::all_of(damaged_pages_, is_readable);
}

void Examination::examine_snapshots(const std::string& path) {
  store::Error error;
  store::Directory directory;
  store::SnapshotFiles files;
  if (directory.open(path.c_str(), store::Access::kRead, {}, nullptr, error) &&
      find_snapshots(directory, files, error) && files.empty())
    return;
  store::Holdings holdings;
  if (!store::list_holdings(path.c_str(), holdings, error)) {
    findings.push_back({"no snapshot can be restored: " + std::string(error.message.view()), "remove them"});
    return;
  }
  snapshots = holdings.snapshots.size();
  for (const store::Holding& snapshot : holdings.snapshots) {
    if (is_sound(path, snapshot.name.data(), error)) {
      sound_snapshots.push_back(snapshot);
    } else if (error.code != ENOENT) {
      findings.push_back({"the snapshot " + cli::quoted(snapshot.name.data()) +
                              " cannot be restored: " + std::string(error.message.view()),
                          "remove the snapshot"});
    }
  }
}

}  // namespace nv::cli
