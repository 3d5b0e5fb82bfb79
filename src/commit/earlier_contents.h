// What the program wrote while the persistent addresses held ordinary memory.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// Moves private memory out of the way, and returns where it now lies, readable.
ByteRange move_aside(ByteRange range);

class EarlierContents : os::Pinned {
 public:
  // Moves it aside, to make way for the view.
  EarlierContents();
  ~EarlierContents();

  // Once the view is mapped: writes it to the working copy, as the calling thread's work. That empties it.
  void adopt() const;
  ByteRange copy_of(size_t area) const { return ByteRange::sized(copies_[area], ranges_[area].size()); }

 private:
  std::array<ByteRange, store::kAddressedAreas> ranges_{};
  std::array<Address, store::kAddressedAreas> copies_{};
};

}  // namespace nv::commit
