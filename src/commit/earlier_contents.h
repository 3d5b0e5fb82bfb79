// What the program wrote while the persistent addresses held ordinary memory.
#pragma once

#include "commit/state.h"

namespace nv::commit {

class EarlierContents {
 public:
  // Moves it aside, to make way for the view.
  EarlierContents();
  ~EarlierContents();
  EarlierContents(const EarlierContents&) = delete;
  EarlierContents& operator=(const EarlierContents&) = delete;

  // Once the view is mapped: writes it to the working copy, as the calling thread's work.
  void adopt() const;

 private:
  std::array<ByteRange, store::kAddressedAreas> ranges_{};
  std::array<Address, store::kAddressedAreas> copies_{};
};

}  // namespace nv::commit
