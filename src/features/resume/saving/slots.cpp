#include "features/resume/saving/slots.h"

#include <algorithm>

namespace nv::resume {

size_t Slots::find(bool is_taken, size_t from) const {
  for (; from < end_; from = align_up(from + 1, 64)) {
    const uint64_t word = (is_taken ? bits_[from / 64] : ~bits_[from / 64]) >> from % 64;
    if (word != 0) return std::min(from + std::countr_zero(word), end_);
  }
  return end_;
}

bool Slots::claim(Slot slot) {
  end_ = std::max(end_, size_t{slot} + 1);
  bits_.resize(std::max(bits_.size(), align_up(end_, 64) / 64));
  const uint64_t bit = uint64_t{1} << slot % 64;
  if ((bits_[slot / 64] & bit) != 0) return false;
  bits_[slot / 64] |= bit;
  ++taken_;
  return true;
}

// While the file grows, more of what lies behind comes free, in longer runs. Beyond half as much again as the
// job has, it grows only when it is full, and so stays within twice that.
Slot Slots::take(size_t wanted) {
  size_t slot = find(false, cursor_);
  if (slot == end_ && taken_ < end_ && end_ >= wanted + wanted / 2) slot = find(false, 0);
  cursor_ = slot + 1;
  claim(static_cast<Slot>(slot));
  return static_cast<Slot>(slot);
}

void Slots::free(Slot slot) {
  bits_[slot / 64] &= ~(uint64_t{1} << slot % 64);
  --taken_;
  while (end_ != 0 && (bits_[(end_ - 1) / 64] >> (end_ - 1) % 64 & 1) == 0) --end_;
}

void Slots::end_epoch(uint64_t epoch) {
  for (Retired& each : retired_) each.epoch = std::min(each.epoch, epoch);
}

void Slots::release_before(uint64_t epoch) {
  size_t kept = 0;
  for (const Retired each : retired_) {
    if (each.epoch <= epoch) {
      free(each.slot);
    } else {
      retired_[kept++] = each;
    }
  }
  retired_.resize(kept);
}

}  // namespace nv::resume
