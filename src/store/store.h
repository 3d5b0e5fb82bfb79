// The store layer: an image, a redo log, and recovery. It knows nothing of threads.
//
// Invariants:
//   - The image holds only what records that count wrote, and only after those records were durable.
//   - Every step can be interrupted at any point and run again.
//   - Mirrors that are in step both have whatever has been acknowledged.
//   - The image changes only once what snapshots and readers need of it is kept; see holds/format.h.
//   - One writer at a time holds the store's lock; see writer_lock.h.
//
// Apart from pmem.h, which Store::start() uses, nothing here needs the C library's state. So it may run in
// the gate, in a fault handler and on the runtime's own threads. Callers take turns, except to use log() and
// to read image().
#pragma once

#include "store/holds/keeper.h"
#include "store/replica/pairing.h"
#include "store/replica/scrubber.h"
#include "store/simulated_medium.h"
#include "store/usage.h"

namespace nv::store {

struct OpenOptions {
  Access access = Access::kCreate;
  Duration wait{};
  bool fresh = false;
  User user{};
  SimulatedMedium* medium = nullptr;
  const char* replica = nullptr;
  // Reads all of both mirrors, repairs what it can, and fails if anything is damaged on both.
  bool scrubs = false;
  // A store that holds anything either holds a job or does not. Tools open both kinds.
  bool is_for_job = false;
};

class Store {
 public:
  // Opens and recovers. The log is then empty.
  bool open(const char* path, const OpenOptions& options, Error& error);
  // Whether the program before this one died with the store open. Once started, one that starts afresh is
  // told of its own last run instead.
  bool crashed() const { return crashed_; }

  // Empties a store that is open and not started. Its snapshots and readers keep what they hold.
  bool discard(Error& error);
  // Lets one that is open and not started have snapshots. start() does too.
  bool upgrade(Error& error);

  // A draft is a log that recovery does not know of. In place of start(): begin one, append to log(), sync
  // that, and then drop or commit it.
  bool start_draft(Error& error);
  void drop_draft();
  // One write makes all of it count, together with that superblock's account of the store's users. The draft
  // must have cleared what lies beyond the sizes.
  bool commit_draft(const Superblock& users, const AreaSizes& sizes, Error& error);

  // Readies log() for appending. From here on, a store that is not closed has crashed.
  bool start(ByteRange log_mapping, bool may_use_pmem, Error& error);
  bool set_running(bool running, Error& error);
  const User& user() const { return options_.user; }
  // As of start().
  const Admission& admission() const { return admission_; }
  // For a store that is open and not started, and has been told the wrong mode or none.
  bool set_persists(Persists persists, Error& error);

  // Moves what the durable part of the log has settled into the image.
  bool truncate(Error& error);

  // The same for all of the log, of which it then leaves no trace in the files. Unlike finish(), it lets the
  // program go on.
  bool purge(Error& error);

  // Looks after both mirrors and the kept pages for a moment. Returns whether it should be called again at
  // once.
  bool tend();
  bool needs_tending() const { return has_replica() || mirrors_.superblock().keeping.slots != 0; }

  // For those who watch the store. A failure does not matter.
  void publish(Status status) const;

  // Moves all that counts into the image, and marks the exit as clean. Nobody may append any more.
  bool finish(Error& error);
  // Lets go of the files and the lock.
  void close();
  // See os::File::fix(). Other files are opened only to hold records of open regions.
  void fix_descriptors();

  // The one that the program names. Its superblock is the store's, even if that mirror has failed.
  const Directory& directory() const { return mirrors_[0].directory; }
  const Mirrors& mirrors() const { return mirrors_; }
  Mirrors& mirrors() { return mirrors_; }
  Place place() const;
  bool has_replica() const { return mirrors_.has_replica(); }
  // See Directory::pin().
  bool is_pinned() const;
  const MirroredImage& image() const { return image_; }
  LogWriter& log() { return log_; }

 private:
  bool open_directories(const char* path, Pairing& pairing, Error& error);
  bool find_superblock(Directory& directory, bool& discards, Error& error);
  bool align_superblocks(const Pairing& pairing, Error& error);
  bool open_files(Mirror& mirror, Error& error) const;
  bool ready_files(Error& error);
  bool open_and_recover(const char* path, Error& error);
  bool may_start_afresh(const Directory& directory, Error& error) const;
  bool prepare_to_discard(Error& error);
  bool forget_contents(Error& error);
  bool recover(Error& error);
  bool clear_log(Error& error);
  bool find_end_of_log(Error& error);
  bool enter_phase(Superblock next, Phase phase, Lsn durable, size_t log_size, Error& error);
  bool complete_phase(bool may_hold, Error& error);

  OpenOptions options_;
  Mirrors mirrors_;
  MirroredImage image_{mirrors_};
  Keeper keeper_{mirrors_, image_};
  Admission admission_;
  uint64_t generation_ = 0;
  bool created_ = false;
  bool crashed_ = false;
  LogWriter log_;
  Scrubber scrubber_{mirrors_, image_, log_};
};

}  // namespace nv::store
