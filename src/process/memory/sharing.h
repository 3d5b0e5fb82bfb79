// Turning one process's private memory into the threads' shared memory, and back for a forked child.
#pragma once

#include "os/memory.h"
#include "process/memory/mapping_table.h"

namespace nv::process {

// Moves all private writable memory into the memfd, the stack included, so it must run on another stack.
void share_memory();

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
    int protection;
  };

  os::Array<Piece> pieces_;
  ByteRange grown_break_;
};

// Keeps a core dump from reading, and so allocating, the memfd's holes.
void exclude_holes_from_core();

}  // namespace nv::process
