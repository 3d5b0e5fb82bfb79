// Loading a resumed job's memory, most of it while the job runs.
//
// What is left for later is withheld from the job's threads; see process/memory/withheld.h. The committer
// loads it piece by piece, first those that a thread waits for. A piece counts as there only once all of it
// has been verified and written, and there is no commit before every piece is.
#pragma once

#include <atomic>
#include <span>

#include "features/resume/image/pages.h"
#include "os/files/file.h"

namespace nv::resume {

// Deferrable memory that holds data, within the addresses of one huge page.
struct Piece {
  enum State : uint8_t { kMissing, kAwaited, kThere };

  ByteRange keys;
  std::atomic<State> state;
};

// How many the disk is asked for at a time.
constexpr size_t kPiecesAhead = 4;

// What the first half of a resume leaves to the second.
struct Backlog {
  std::span<Piece> pieces;  // Ascending, in memory that the job's processes will share.
  size_t most_mappings;
};

// In the first half. The first loads just the manifest, and the second the rest of what cannot wait.
void load_manifest(Pages& pages, const os::File& memory);
Backlog load_first_part(Pages& pages, const os::File& memory, Address place_for_pieces);

// In the second half: before the threads are started, and once more before they may run.
void withhold_backlog(const Backlog& backlog);
void begin_backlog(Pages& pages);

// On the committer. Returns once all memory is there, and ends the job if some is damaged. It calls tend()
// every moment, which returns whether a commit is waiting.
void load_backlog(Pages& pages, bool (*tend)());

}  // namespace nv::resume
