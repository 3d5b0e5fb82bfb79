// Bringing the stored pages up to the job's, with as little as can be done while it stands still.
//
//   1. While the job runs, the pages that have changed and are not hot are written.
//   2. In the pause, those that still differ are copied aside. What does not fit is written there and then.
//   3. While the job runs again, the copies are written.
#pragma once

#include "features/resume/saving/copies.h"
#include "features/resume/saving/slot_writer.h"
#include "features/resume/saving/survey.h"

namespace nv::resume {

class Saver {
 public:
  // Since the last commit.
  struct Tally {
    size_t changed;  // These count pages.
    size_t added;    // Of those that changed, the ones that had been zero.
  };

  Saver(ChunkTable& table, store::Mirrors& mirrors) : table_(table), writer_(mirrors) {}

  // Step 1, which ends early once is_unwanted() holds. It is optional, and makes room for the copies.
  void look_ahead(bool (*is_unwanted)());
  // Step 2. A file that is not saved again is dropped. An error in place of the descriptor fails the commit.
  void begin_snapshot();
  void save(int descriptor, ByteRange keys);
  void end_snapshot();
  // Step 3. Call it even if there has been no snapshot since step 1.
  void write_copies();

  // Between commits: roughly how many of the stored pages of memory have changed.
  size_t estimate_rewritten();

  SlotWriter& writer() { return writer_; }
  Tally take_tally() { return std::exchange(tally_, {}); }

 private:
  struct Outlook {
    size_t work;    // What writing ahead would spare the pause, in pages to sum.
    size_t copies;  // What the pause would copy otherwise.
  };

  std::optional<size_t> find_changed_sample(ChunkIndex index, PageMask among);
  Outlook estimate();
  void write_ahead(bool (*is_unwanted)());
  void map_suspects();
  template <class Visit>
  void read(const Source& source, ChunkIndex index, PageMask pages, const store::Page* window, Visit visit);
  void copy_suspects(const Source& source, ChunkIndex index, const store::Page* window);
  void copy(ChunkIndex index, size_t page, const store::Page& contents);
  void write(size_t first, size_t end);
  void fail(long result);

  ChunkTable& table_;
  Survey survey_{table_};
  SlotWriter writer_;
  PageCopies copies_;
  os::ScopedArray<store::Page> scratch_{kChunkPages};
  bool is_in_snapshot_ = false;  // From step 2 to the end of step 3.
  uint64_t searches_before_ = 0;
  size_t samples_ = 0;
  size_t looks_ = 0;
  Tally tally_{};
};

// Those that the memfd has, in memory or in swap.
size_t resident_pages();

}  // namespace nv::resume
