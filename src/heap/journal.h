// Savepoints for the allocator. Its metadata rolls back with the rest of persistent memory, and this journal
// brings its volatile lists and its index of names back into line with it.
#pragma once

#include "heap/layout.h"
#include "os/state.h"

namespace nv::heap {

struct Step {
  enum Kind : uint8_t {
    kTookSmall,
    kTookLarge,
    kFreedSmall,
    kFreedLarge,
    kMadeSlab,
    kChangedName,
    kTookName,
    kFreedName
  };

  Kind kind;
  uint32_t number;  // A size class, a length in spans, or a name's link.
  Address address;
};

class Journal {
 public:
  bool is_recording() const { return recording_; }
  void note(const Step& step) {
    if (recording_) [[unlikely]]
      add(step);
  }
  // Returns whether what was freed must wait for the last savepoint to go before it is used again.
  bool puts_off(const Step& step) { return recording_ && add_free(step); }

  size_t depth() const { return marks_.size(); }
  // These do the same for the commit layer.
  void push();
  void pop();
  const char* roll_back();

  // Drops every savepoint.
  void clear();

 private:
  void add(const Step& step);
  bool add_free(const Step& step);
  void stop_recording();

  os::Array<size_t> marks_;
  os::Array<Step> steps_;
  size_t freed_spans_ = 0;
  bool recording_ = false;
};

NV_EXTERN Journal journal;  // For each thread.

}  // namespace nv::heap
