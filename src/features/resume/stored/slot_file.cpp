#include "features/resume/stored/slot_file.h"

#include "store/checksum.h"

namespace nv::resume {
namespace {

using store::FileId;
using store::Mirror;

// A mirror that cannot be mended is left behind.
void mend(store::Mirrors& mirrors, Mirror& mirror, const StoredChunk& chunk, PageMask damaged,
          ChunkPages pages) {
  if (damaged == 0) return;
  long result = 0;
  for_each_run_of_slots(chunk, damaged, [&](size_t first, size_t count) {
    if (result == 0)
      result = mirror.bulk.write_at(&pages[first], count * kPageSize, chunk.slots[first] * kPageSize);
  });
  if (store::Error error; !mirror.directory.check(result, "write", FileId::kBulk, error)) {
    mirrors.leave_behind(mirror, error);
  } else {
    mirrors.note_repair(mirror, FileId::kBulk, std::popcount(damaged));
  }
}

}  // namespace

PageMask read_slots(const os::File& file, const StoredChunk& chunk, PageMask wanted, ChunkPages pages) {
  PageMask damaged = 0;
  const auto read = [&](size_t first, size_t count) {
    return file.read_padded(&pages[first], count * kPageSize, chunk.slots[first] * kPageSize) == 0;
  };
  for_each_run_of_slots(chunk, wanted, [&](size_t first, size_t count) {
    const bool has_all = read(first, count);
    for (size_t page = first; page < first + count; ++page) {
      const bool is_sound =
          (has_all || read(page, 1)) && store::page_checksum(pages[page]) == chunk.sums[page];
      if (!is_sound) damaged |= mask_of(page, 1);
    }
  });
  return damaged;
}

bool report_damaged_slots(const store::Directory& directory, size_t count, store::Error& error) {
  if (!directory.has_file(FileId::kBulk)) return directory.missing(FileId::kBulk, error);
  return directory.damaged(
      FileId::kBulk, error, count,
      count == 1 ? " page does not match its checksum" : " pages do not match their checksums");
}

bool read_chunk(store::Mirrors& mirrors, const StoredChunk& chunk, ChunkPages pages, store::Error& error) {
  Mirror& lead = mirrors.lead();
  const PageMask damaged = read_slots(lead.bulk, chunk, chunk.stored(), pages);
  if (damaged == 0) return true;
  const PageMask lost = read_slots(mirrors.other(lead).bulk, chunk, damaged, pages);
  mend(mirrors, lead, chunk, damaged & ~lost, pages);
  return lost == 0 || report_damaged_slots(lead.directory, std::popcount(lost), error);
}

bool scrub_chunk(store::Mirrors& mirrors, const StoredChunk& chunk, ChunkPages pages, store::Error& error) {
  const PageMask damaged =
      mirrors.both_in_step() ? read_slots(mirrors[1].bulk, chunk, chunk.stored(), pages) : 0;
  if (!read_chunk(mirrors, chunk, pages, error)) return false;
  if (mirrors.both_in_step()) mend(mirrors, mirrors[1], chunk, damaged, pages);
  return true;
}

bool scrub_chunks(store::Mirrors& mirrors, const JobMap& map, store::Error& error) {
  const os::ScopedArray<store::Page> buffer(kChunkPages);
  bool is_whole = true;
  for (const StoredChunk& chunk : map.chunks())
    is_whole &= scrub_chunk(mirrors, chunk, ChunkPages(buffer.begin(), kChunkPages), error);
  return sync_slots(mirrors, error) && is_whole;
}

bool sync_slots(store::Mirrors& mirrors, store::Error& error) {
  return mirrors.each(store::Role::kInStep, error, [&](const Mirror& mirror) {
    return mirror.directory.check(mirror.bulk.sync(), "sync", FileId::kBulk, error);
  });
}

}  // namespace nv::resume
