// Writing pages to their slots, on each mirror that is in step.
#pragma once

#include <sys/uio.h>

#include "features/resume/saving/slots.h"
#include "store/replica/mirrors.h"

namespace nv::resume {

// After a failure, it writes nothing more.
class SlotWriter {
 public:
  explicit SlotWriter(store::Mirrors& mirrors) : mirrors_(mirrors) {}

  // The page must stay as it is until flush().
  void add(Slot slot, const store::Page& page);
  void flush();
  bool sync();
  // Gives the disk space of free slots back, if there is much of it.
  void trim(const Slots& slots, size_t stored_pages) const;

  void fail(const store::Error& error);
  bool has_failed() const { return error_.code != 0; }
  const store::Error& error() const { return error_; }
  uint64_t bytes_written() const { return written_; }

 private:
  template <class Step>
  void on_each(const char* action, Step step);

  store::Mirrors& mirrors_;
  store::Error error_;
  std::array<iovec, 256> parts_{};
  size_t part_count_ = 0;
  ByteRange run_;  // Where those go.
  uint64_t written_ = 0;
  uint64_t written_out_ = 0;
};

}  // namespace nv::resume
