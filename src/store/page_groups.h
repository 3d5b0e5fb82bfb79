// A set of the groups of kDiscardPages pages into which persistent memory divides.
#pragma once

#include "store/format.h"

namespace nv::store {

class PageGroups {
 public:
  bool contains(PageIndex page) const {
    const size_t group = page / kDiscardPages;
    return group / 64 < words_.size() && (words_[group / 64] >> (group % 64) & 1) != 0;
  }

  // Adds the groups that the pages lie in.
  void add(PageIndex first, size_t count) {
    const size_t end = (first + count + kDiscardPages - 1) / kDiscardPages;
    words_.resize(std::max(words_.size(), end / 64 + 1));
    for (size_t group = first / kDiscardPages; group < end;) {
      const size_t bits = std::min(64 - group % 64, end - group);
      words_[group / 64] |= (~uint64_t{0} >> (64 - bits)) << (group % 64);
      group += bits;
    }
  }

  void add(const PageGroups& others) {
    words_.resize(std::max(words_.size(), others.words_.size()));
    for (size_t i = 0; i < others.words_.size(); ++i) words_[i] |= others.words_[i];
  }

  // The first page from `page` on whose group is in the set, or is not; `end` if there is none before that.
  PageIndex find(bool member, PageIndex page, PageIndex end) const {
    constexpr PageIndex kPagesPerWord = 64 * kDiscardPages;
    while (page < end && contains(page) != member) {
      if (page / kPagesPerWord >= words_.size()) return end;
      const bool skips_word = words_[page / kPagesPerWord] == (member ? 0 : ~uint64_t{0});
      page = align_up(page + 1, skips_word ? kPagesPerWord : kDiscardPages);
    }
    return std::min(page, end);
  }

  // Calls visit(first page, count) for each run of groups. None crosses from one area into the next.
  template <class Visit>
  void for_each_run(Visit visit) const {
    for (const Area& area : kAreas) {
      const PageIndex last = page_of(area.range.end);
      for (PageIndex end = page_of(area.range.begin), first = 0; (first = find(true, end, last)) != last;) {
        end = find(false, first, last);
        visit(first, size_t{end - first});
      }
    }
  }

 private:
  os::ScopedArray<uint64_t> words_;
};

}  // namespace nv::store
