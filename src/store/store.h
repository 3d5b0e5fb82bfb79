// The store layer: an image, a redo log, and recovery. It knows nothing of threads.
//
// Invariants:
//   - The image holds only what records that count wrote, and only after those records were durable.
//   - Every step can be interrupted at any point and run again.
//   - One writer at a time holds the directory's lock.
//
// Apart from load_pmem(), nothing here calls the C library for anything but copying, so it may run in the
// gate, in a fault handler and on the runtime's own threads. Callers take turns, except on log() and image()
// reads.
#pragma once

#include "store/image.h"
#include "store/log_writer.h"
#include "store/simulated_medium.h"

namespace nv::store {

struct OpenOptions {
  Access access = Access::kCreate;
  Duration wait{};
  bool fresh = false;
  // Discards the store if a program with this option last left it cleanly.
  bool disposable = false;
  SimulatedMedium* medium = nullptr;
};

class Store {
 public:
  // Opens and recovers. The log is then empty.
  bool open(const char* path, const OpenOptions& options, Error& error);
  // Whether the program before this one died with the store open.
  bool crashed() const { return crashed_; }

  // Empties a store that is open and not started.
  bool discard(Error& error);

  // Readies log() for appending. From here on, a store that is not closed has crashed.
  bool start(ByteRange log_mapping, bool may_use_pmem, Error& error);
  bool set_running(bool running, Error& error);

  // Moves what the durable part of the log has settled into the image.
  bool truncate(Error& error);

  // For those who watch the store. A failure does not matter.
  void publish(Status status) const;

  // Moves all that counts into the image, and marks the exit as clean. Nobody may append any more.
  bool finish(Error& error);
  // Lets go of the files and the lock.
  void close();
  // See os::File::fix(). Other files are opened only to hold records of open regions.
  void fix_descriptors() const;

  const Directory& directory() const { return directory_; }
  const Image& image() const { return image_; }
  LogWriter& log() { return log_; }

 private:
  bool find_superblock(const OpenOptions& options, Error& error);
  bool open_files(const char* path, const OpenOptions& options, Error& error);
  bool sync_files(Error& error);
  bool recover(Error& error);
  bool find_end_of_log(Error& error);
  bool enter_phase(Phase phase, Lsn durable, size_t log_size, Error& error);
  bool complete_phase(bool may_hold, Error& error);
  bool hold(std::span<const std::byte> records, FileId id, Error& error) const;

  OpenOptions options_;
  Directory directory_;
  Image image_;
  os::File log_file_;
  os::File status_file_;
  uint64_t generation_ = 0;
  bool created_ = false;
  bool crashed_ = false;
  LogWriter log_;
};

}  // namespace nv::store
