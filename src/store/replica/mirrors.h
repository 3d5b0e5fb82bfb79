// The two mirrors of a store: the directory that the program names, and its replica if it has one.
//
// Mirrors that are in step take every step of the protocol together, so their superblocks differ by one write
// at most. A mirror that fails is left behind, and the other records that it is ahead before anything more is
// acknowledged. Lineage in format.h tells which two belong together.
#pragma once

#include "os/futex.h"
#include "store/holds/kept_files.h"
#include "store/image.h"

namespace nv::store {

// Each takes all that those before it take.
enum class Role : uint8_t {
  kOut,      // Is never written, and is believed only where the other mirror's checksums vouch for it.
  kFilling,  // Takes writes to the image, which is being copied to it.
  kJoining,  // Takes writes to the log too.
  kInStep,
};

struct Mirror {
  Directory directory;
  Image image;
  KeptFiles kept;
  os::File log;
  os::File status;
  os::File bulk;  // Only if it holds a job. Its user writes it, and keeps its checksums in the image.
  std::atomic<Role> role{Role::kOut};
  // The threads' mappings of its log no longer lead to the file.
  std::atomic<bool> unmapped{false};
  // Pages or records that have been repaired in each file, and are yet to be reported.
  std::array<std::atomic<uint64_t>, kFileCount> unreported{};

  bool is_in_step() const { return role == Role::kInStep; }
};

// Any thread may call these.
class Mirrors {
 public:
  Mirror& operator[](size_t index) { return mirrors_[index]; }
  const Mirror& operator[](size_t index) const { return mirrors_[index]; }
  std::span<Mirror> all() { return std::span(mirrors_).first(has_replica_ ? 2 : 1); }
  std::span<const Mirror> all() const { return std::span(mirrors_).first(has_replica_ ? 2 : 1); }
  size_t index_of(const Mirror& mirror) const { return &mirror - mirrors_.data(); }
  // The first that is in step.
  Mirror& lead() { return mirrors_[lead_index()]; }
  const Mirror& lead() const { return mirrors_[lead_index()]; }
  Mirror& other(const Mirror& mirror) { return mirrors_[1 - index_of(mirror)]; }

  void add_replica() { has_replica_ = true; }
  bool has_replica() const { return has_replica_; }
  bool both_in_step() const { return mirrors_[0].is_in_step() && mirrors_[1].is_in_step(); }

  // Takes a step on each mirror that has at least that role. Fails only if the last mirror in step does.
  template <class Step>
  bool each(Role least, Error& error, Step step) {
    return std::ranges::all_of(all(), [&](Mirror& mirror) {
      return mirror.role < least || step(mirror) || leave_behind(mirror, error);
    });
  }
  // For a mirror that has failed with this error. Returns false if there is no other to go on with.
  bool leave_behind(Mirror& mirror, Error& error);

  // Directory::check_lock(), for each mirror that takes writes.
  bool check_locks(Error& error) const;

  // Each mirror's directory has this in memory, whatever its file holds.
  const Superblock& superblock() const { return mirrors_[0].directory.superblock(); }
  // The lineage is not the caller's to choose.
  bool write_superblock(const Superblock& superblock, Error& error);
  // Writes it again wherever either copy differs from it.
  bool mend_superblocks(Error& error);
  // Puts a mirror in step, once it has all that the other has. Does nothing if it has failed meanwhile.
  bool admit(Mirror& mirror, Error& error);
  // Frees the superblock's lock, which a killed thread may hold. Call it once no other thread is left.
  void take_over();

  void note_repair(Mirror& mirror, FileId file, uint64_t count = 1);
  void note_rebuilt(const Mirror& mirror);
  // Prints what has been noted; unless `now`, at most once a second.
  void report_repairs(bool now);
  uint64_t repairs() const { return repairs_; }

 private:
  size_t lead_index() const { return mirrors_[0].is_in_step() || !has_replica_ ? 0 : 1; }
  bool write_locked(Superblock next, Error& error);
  void put_out(Mirror& mirror, const Error& error);

  std::array<Mirror, 2> mirrors_;
  bool has_replica_ = false;
  os::Lock superblock_lock_;
  uint64_t salt_ = 0;
  std::atomic<uint64_t> repairs_{0};
  std::atomic<Duration> next_report_{};
};

}  // namespace nv::store
