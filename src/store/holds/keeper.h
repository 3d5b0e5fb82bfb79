// The writer's side of holds: keeping what they need of the image, before it changes.
#pragma once

#include "store/holds/holders.h"
#include "store/log/replay.h"

namespace nv::store {

// Its caller takes turns with whoever truncates. For a temporary store it does nothing.
class Keeper {
 public:
  constexpr Keeper(Mirrors& mirrors, const MirroredImage& image) : mirrors_(mirrors), image_(image) {}

  // Call once the mirrors' files are open.
  bool open(Error& error);
  bool has_snapshots() const { return had_snapshots_; }
  // Whether the disk could take a copy of the whole image, as discarding it may need.
  bool has_room_for_image(Error& error) const;
  // Makes the superblock announce an epoch. It must be durable before keep().
  void begin_epoch(Superblock& next) const;
  // Keeps what the replay will overwrite, or without one the whole image. The image may then change. It can
  // be interrupted and run again. Readers are given up before the disk is full, but snapshots never.
  bool keep(const Replay* replay, Error& error);

  // Gives back the disk space that nothing holds.
  void tidy();
  // The same, if the image has not changed for a while and the holders have.
  void tend();

 private:
  bool is_open() const { return mirrors_.lead().kept.index().is_open(); }

  Mirrors& mirrors_;
  const MirroredImage& image_;
  bool had_snapshots_ = false;  // When it was opened.
  Epoch newest_snapshot_ = 0;
  bool was_interrupted_ = false;
  Duration next_look_{};
  uint64_t tidied_for_ = 0;  // The holders' checksum.
};

// The holders of all that is before the superblock's epoch, on any mirror.
bool find_holders(Mirrors& mirrors, Holders& holders, Error& error);

// Takes the lock on each mirror that is written, and returns whether it has.
bool lock_mirrors(Mirrors& mirrors, KeptLock& lock);

// A part of the index, as the mirrors in step have it between them.
class MergedEntries {
 public:
  // Of up to KeptFiles::kEntriesAtOnce slots.
  bool read(Mirrors& mirrors, SlotIndex first, SlotIndex end, Error& error);
  // Null if it is sound on neither.
  const KeptEntry* find(SlotIndex slot) const;
  // Whether that mirror has it so. One that was not read has not.
  bool is_on(size_t mirror, SlotIndex slot) const;

 private:
  std::array<os::ScopedArray<KeptEntry>, 2> entries_;
  SlotIndex first_ = 0;
};

}  // namespace nv::store
