#include "commit/tracked/page_heat.h"

namespace nv::commit {
namespace {

// In noted lines.
constexpr int kCostOfComparing = 2;
constexpr int kCostOfOpening = 24;
// A page that is filled once must not open when it is full.
constexpr int kMostLinesForRelease = 12;
constexpr uint16_t kTooSoon = 32;

}  // namespace

PageHeat::Entry& PageHeat::entry_of(PageIndex page) {
  entries_.resize(std::max<size_t>(entries_.size(), page + 1));
  return entries_[page];
}

bool PageHeat::count_line(PageIndex page) {
  Entry& entry = entry_of(page);
  if (const uint16_t age = releases_ - std::exchange(entry.noted_at, releases_); age != 0) {
    entry.heat = std::max(entry.heat - age * kCostOfComparing, 0);
    entry.latest_lines = 0;
  }
  if (entry.latest_lines == kMostLinesForRelease) return false;
  ++entry.latest_lines;
  if (++entry.heat < kCostOfOpening) return false;
  entry.heat = 0;
  return true;
}

void PageHeat::note_closing(PageIndex page) {
  Entry& entry = entry_of(page);
  entry.closed_at = releases_;
  entry.was_closed = true;
}

bool PageHeat::was_closed_too_soon(PageIndex page) const {
  return page < entries_.size() && entries_[page].was_closed &&
         static_cast<uint16_t>(releases_ - entries_[page].closed_at) < kTooSoon;
}

}  // namespace nv::commit
