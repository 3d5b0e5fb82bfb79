// Keeping both mirrors of a store whole: replacing lost files, scrubbing, and rebuilding a mirror that is
// out. A rebuild has these steps:
//
//   1. Scrub the mirror that counts, and stop if anything is lost.
//   2. Mark the other as partial, so that it cannot be opened, and empty its files.
//   3. Copy the image, the kept pages and the snapshots. Truncations write to both meanwhile.
//   4. Let new records go to both logs, copy the earlier ones and the file of pending records, and sync.
//   5. Write a superblock with a new stamp and no parent, first to the mirror that counts.
#pragma once

#include "store/log/log_writer.h"
#include "store/replica/mirrored_image.h"

namespace nv::store {

// For a store with a replica. Its caller takes turns with whoever truncates.
class Scrubber {
 public:
  constexpr Scrubber(Mirrors& mirrors, MirroredImage& image, LogWriter& log)
      : mirrors_(mirrors), image_(image), log_(log) {}

  // Replaces the files that have been deleted or cut short.
  bool restore_files(Error& error);
  // Scrubs all, and puts both mirrors in step if it can. Fails if something is damaged on both.
  bool scrub(Error& error);
  // Restores files and scrubs a little, if that is due. Returns whether it should be called again at once.
  bool tend();

  // From now on no file is opened for long, since restricted threads could use its descriptor.
  void keep_descriptors() { may_open_ = false; }

 private:
  bool restore_mirror(Mirror& mirror, Error& error);
  bool relink(Mirror& mirror, FileId id, const os::File& file, Error& error);
  bool restore_log(Mirror& mirror, Error& error);
  bool mend_logs(Lsn end, Error& error);
  bool advance(size_t pages, Error& error);
  bool end_pass(Error& error);
  bool give_up_readers_of(const Mirror& mirror, Error& error);
  bool start_filling(Mirror& mirror, Error& error);
  bool join(Mirror& mirror, Error& error);

  Mirrors& mirrors_;
  MirroredImage& image_;
  LogWriter& log_;
  std::atomic<bool> may_open_{true};

  Address cursor_ = kBase;      // Of the pass that is under way.
  SlotIndex slot_cursor_ = 0;   // The same, once it has passed the image.
  bool found_loss_ = false;     // In that pass.
  bool reported_loss_ = false;  // In any.
  Duration pass_cost_{};
  Duration next_look_{};
  Duration next_pass_{};
  Duration next_rebuild_{};
  Duration rebuild_delay_ = 1s;
};

}  // namespace nv::store
