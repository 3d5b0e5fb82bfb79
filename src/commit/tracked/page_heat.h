// Which pages a thread keeps coming back to. In a program without names those are better left open from one
// release to the next, since comparing a page costs about as much as noting two of its lines.
#pragma once

#include "commit/state.h"

namespace nv::commit {

class PageHeat {
 public:
  void count_release() { ++releases_; }
  // Returns true once noting the page's lines has cost as much more than comparing as opening it would.
  bool count_line(PageIndex page);
  void note_closing(PageIndex page);
  bool was_closed_too_soon(PageIndex page) const;

 private:
  // The stamps are counts of releases. They wrap, which only makes for a poor guess.
  struct Entry {
    uint16_t noted_at;
    uint16_t closed_at;
    uint8_t heat;
    uint8_t latest_lines;
    bool was_closed;
  };

  Entry& entry_of(PageIndex page);

  os::Array<Entry> entries_;
  uint16_t releases_ = 0;
};

}  // namespace nv::commit
