// Turning the threads' shared memory back into private memory, for a forked child.
#pragma once

#include <array>

#include "os/memory.h"
#include "process/memory/mapping.h"

namespace nv::process {

// A private copy of all that is in the memfd, made in the parent while the world is stopped.
class ForkCopy {
 public:
  using Tails = std::array<ByteRange, 8>;

  // Returns 0 or an error.
  long make();
  // In the child, first of all: until this returns, it shares the parent's memory.
  void install() const;
  // In the child, once the layers above have installed their own copies.
  static void restore_protections();
  void discard();
  // In the child, when its own runtime wakes: makes writable again what it was given read-only.
  static void reopen_tails();

 private:
  struct Piece {
    ByteRange range;
    void* copy;
  };

  bool add_piece(const Mapping& entry);

  os::Array<Piece> pieces_;
  Tails tails_{};
  size_t tail_count_ = 0;
  ByteRange grown_break_;
};

}  // namespace nv::process
