// What a resume loads before the job runs, and what it leaves for later.
#include <sys/mman.h>

#include <memory>

#include "features/resume/image/manifest.h"
#include "features/resume/job.h"
#include "features/resume/loading/loader.h"
#include "features/resume/progress_line.h"
#include "os/files/line_reader.h"

namespace nv::resume {
namespace {

constexpr size_t kPieceSize = 2 * kMiB;
// Less loads in a few milliseconds, and damage is then found before any file is rolled back.
constexpr size_t kLeastBacklog = 8 * kMiB;

using Ranges = os::ScopedArray<ByteRange>;

void add_pieces(const Pages& pages, ByteRange keys, Ranges& pieces) {
  for (Address key = 0; !keys.empty() && (key = pages.next_stored(keys)) < keys.end;
       keys.begin = pieces.back().end)
    pieces.push_back(keys & ByteRange::sized(align_down(key, kPieceSize), kPieceSize));
}

size_t total_size(const Ranges& ranges) {
  size_t size = 0;
  for (const ByteRange& range : ranges) size += range.size();
  return size;
}

void load_at_once(Pages& pages, const Ranges& pieces, const os::File& memory) {
  ProgressLine line("loading the job");
  const size_t total = total_size(pieces);
  size_t done = 0;
  for (size_t index = 0, expected = 0; index < pieces.size(); done += pieces[index++].size()) {
    for (; expected < std::min(index + kPiecesAhead, pieces.size()); ++expected)
      pages.expect(pieces[expected]);
    if (store::Error error; !pages.load(pieces[index], memory.number(), pieces[index].begin, error))
      refuse(error.message);
    line.show(done, total);
  }
}

size_t read_most_mappings() {
  os::LineReader reader("/proc/sys/vm/max_map_count");
  std::string_view line = reader.next().value_or("65530");
  return os::take_number(line);
}

Backlog share_backlog(const Ranges& pieces, Address place) {
  if (pieces.empty()) return {};
  const long result = os::sys(SYS_mmap, place, pieces.size() * sizeof(Piece), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (os::failed(result)) refuse("there is no room for its memory: ", os::Errno{result});
  const std::span shared(at<Piece>(place), pieces.size());
  for (size_t index = 0; index < pieces.size(); ++index)
    std::construct_at(&shared[index])->keys = pieces[index];
  return {shared, read_most_mappings()};
}

}  // namespace

void load_manifest(Pages& pages, const os::File& memory) {
  Ranges pieces;
  add_pieces(pages, kManifestOffsets, pieces);
  load_at_once(pages, pieces, memory);
}

Backlog load_first_part(Pages& pages, const os::File& memory, Address place_for_pieces) {
  Ranges later;
  for (Reader reader(memory, Section::kDeferrable); !reader.is_done();)
    add_pieces(pages, reader.take<ByteRange>(), later);
  if (options.load == Load::kFirst ||
      (options.load == Load::kBackground && total_size(later) < kLeastBacklog))
    later.clear();
  Ranges first;
  const auto add_gap = [&](ByteRange gap) {
    add_pieces(pages, gap & ByteRange{0, kManifestOffsets.begin}, first);
    add_pieces(pages, gap & ByteRange{kManifestOffsets.end, kKeysOfMemory.end}, first);
  };
  Address done = 0;
  for (const ByteRange& piece : later) {
    add_gap({done, piece.begin});
    done = piece.end;
  }
  add_gap({done, kKeysOfMemory.end});
  load_at_once(pages, first, memory);
  return share_backlog(later, place_for_pieces);
}

}  // namespace nv::resume
