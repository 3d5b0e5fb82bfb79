// A map from 64-bit keys that needs no heap. Entries are never removed.
#pragma once

#include <bit>

#include "os/memory.h"

namespace nv::os {

template <class Value>
class HashMap {
 public:
  // Inserts a zeroed value if the key is new. The reference lasts until the next insertion.
  Value& operator[](uint64_t key) {
    if (2 * count_ >= entries_.size()) grow();
    Entry& entry = slot_for(key);
    if (entry.key_plus_one == 0) {
      entry.key_plus_one = key + 1;
      ++count_;
    }
    return entry.value;
  }

  Value* find(uint64_t key) const {
    if (count_ == 0) return nullptr;
    Entry& entry = slot_for(key);
    return entry.key_plus_one == 0 ? nullptr : &entry.value;
  }

  void sorted_keys(Array<uint64_t>& keys) const {
    for (const Entry& entry : entries_) {
      if (entry.key_plus_one != 0) keys.push_back(entry.key_plus_one - 1);
    }
    std::ranges::sort(keys);
  }

 private:
  struct Entry {
    uint64_t key_plus_one;
    Value value;
  };

  Entry& slot_for(uint64_t key) const {
    const size_t mask = entries_.size() - 1;
    size_t index = (key * 0x9e3779b97f4a7c15) >> std::countl_zero(mask);
    while (entries_[index].key_plus_one != 0 && entries_[index].key_plus_one != key + 1)
      index = (index + 1) & mask;
    return entries_[index];
  }

  void grow() {
    ScopedArray<Entry> old(std::max<size_t>(256, 4 * entries_.size()));
    std::swap<Array<Entry>>(old, entries_);
    for (const Entry& entry : old) {
      if (entry.key_plus_one != 0) slot_for(entry.key_plus_one - 1) = entry;
    }
  }

  ScopedArray<Entry> entries_;
  size_t count_ = 0;
};

}  // namespace nv::os
