// The tool that the program runs under. The defaults suit a debugger, or none.
#pragma once

#include "commit/page_policy.h"
#include "os/pinned.h"
#include "store/error.h"

namespace nv::ordinary {

// Unless it says otherwise, a function is called by a thread that has the turn.
class Tool {
 public:
  // Null for none.
  virtual const char* name() const { return nullptr; }
  // Before the runtime maps anything. It may end the program.
  virtual void start() {}
  // Whether a store of these sizes fits into the tool's address space.
  virtual bool admits(const store::AreaSizes& /*sizes*/, store::Error& /*error*/) { return true; }
  virtual void add_stack(ByteRange /*stack*/) {}

  // These need no turn. The first two go around the runtime's own work, which the tool is not to judge.
  virtual void entering(const void* /*caller*/) {}
  virtual void leaving(const void* /*caller*/) {}
  virtual void print_stack() {}

  // The heap has grown by this range.
  virtual void forbid(ByteRange /*range*/) {}
  virtual void allocated(ByteRange /*block*/, ByteRange /*object*/) {}
  virtual void freed(ByteRange /*block*/) {}
  // The same for what earlier runs have left. A reader repeats these while other threads read.
  virtual void was_allocated(ByteRange block, ByteRange object) { allocated(block, object); }
  virtual void was_freed(ByteRange /*range*/) {}
  // At the exit: what stays in the store is no leak.
  virtual void exiting() {}

  // Whoever finds a name, or finds it gone, comes after the thread that made it so.
  virtual void name_changed(commit::Key /*key*/) {}
  virtual void name_sought(commit::Key /*key*/) {}

 protected:
  ~Tool() = default;
};

// Never null once it has been chosen.
NV_EXTERN Tool* tool;
void choose_tool();
void start_tool();

// Each is null unless the program runs under it. The first stands for LeakSanitizer too.
Tool* find_address_sanitizer();
Tool* find_thread_sanitizer();
Tool* find_valgrind();

// Changes the protection of the pages around some bytes of a loaded object, or ends the program.
void protect_loaded(ByteRange bytes, int protection);

// memmove(), which a sanitizer checks as it does the program's own calls.
void move_for_program(void* to, const void* from, size_t size);

class Unwatched : os::Pinned {
 public:
  // `caller` is the place in the program that the work is for, or null.
  explicit Unwatched(const void* caller) : caller_(caller) { tool->entering(caller_); }
  ~Unwatched() { tool->leaving(caller_); }

 private:
  const void* caller_;
};

}  // namespace nv::ordinary
