// Giving some files other numbers, so that no two have the same.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <span>

#include "os/files/status.h"

namespace nv::resume {

using os::Inode;

// A file whose real numbers have been given to another gets those that the other has given up.
template <size_t kCapacity>
class Aliases {
 public:
  void clear() { size_ = 0; }
  bool empty() const { return size_ == 0; }
  // Neither may have been added in that place before. Call sort() after the last.
  void add(Inode real, Inode shown) {
    if (real == shown || size_ == kCapacity) return;
    by_real_[size_] = {real, shown};
    by_shown_[size_++] = {shown, real};
  }
  void sort() {
    for (Table* table : {&by_real_, &by_shown_})
      std::ranges::sort(std::span(*table).first(size_), {}, &Pair::key);
  }

  Inode operator()(Inode real) const {
    if (const Pair* alias = find(by_real_, real)) return alias->value;
    while (const Pair* taker = find(by_shown_, real)) real = taker->value;
    return real;
  }

 private:
  struct Pair {
    Inode key;
    Inode value;
  };
  using Table = std::array<Pair, kCapacity>;

  const Pair* find(const Table& table, Inode key) const {
    const Pair* end = table.data() + size_;
    const Pair* found = std::ranges::lower_bound(table.data(), end, key, {}, &Pair::key);
    return found != end && found->key == key ? found : nullptr;
  }

  Table by_real_{};
  Table by_shown_{};
  size_t size_ = 0;
};

}  // namespace nv::resume
