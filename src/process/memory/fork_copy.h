// Turning the threads' shared memory back into private memory, for a forked child.
#pragma once

#include "os/memory.h"

namespace nv::process {

// A private copy of all that is in the memfd, made in the parent while the world is stopped.
class ForkCopy {
 public:
  // Returns 0 or an error.
  long make();
  // In the child, first of all: until this returns, it shares the parent's memory.
  void install() const;
  // In the child, once the layers above have installed their own copies.
  static void restore_protections();
  void discard();

 private:
  struct Piece {
    ByteRange range;
    void* copy;
  };

  os::Array<Piece> pieces_;
  ByteRange grown_break_;
};

}  // namespace nv::process
