#include "snapshot/page_logger.h"

#include <cstring>

#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::snapshot {
namespace {

constexpr size_t kRecordSize = 192 * kKiB;
static_assert(kRecordSize + store::kMaxChangeSize <= store::LogWriter::kMaxChangesSize);

}  // namespace

void PageLogger::begin(store::LogWriter& log, store::RegionId region, void (*before_append)(size_t)) {
  log_ = &log;
  region_ = region;
  before_append_ = before_append;
  changes_.reserve(kRecordSize + store::kMaxChangeSize);
  tally_ = {};
}

void PageLogger::add_page(store::PageIndex index, const store::Page& page) {
  store::ByteMasks every_byte;
  every_byte.fill(~uint64_t{0});
  const store::Change& change = store::encode_write(room_for_change(), index, page, ~uint64_t{0}, every_byte);
  changes_.resize(changes_.size() + change.size);
  ++tally_.pages;
}

void PageLogger::add_discard(store::PageIndex first, store::PageIndex count) {
  const store::Change change{first, sizeof change, store::ChangeKind::kDiscard, count};
  std::memcpy(room_for_change(), &change, sizeof change);
  changes_.resize(changes_.size() + sizeof change);
}

std::byte* PageLogger::room_for_change() {
  if (changes_.size() >= kRecordSize) append(store::RecordKind::kChanges);
  return changes_.end();
}

void PageLogger::append(store::RecordKind kind) {
  const std::span<const std::byte> changes(changes_.begin(), changes_.size());
  const Duration start = os::now();
  const store::Payload payload{changes, store::checksum(changes), store::Reach::kDescriptor};
  if (before_append_ != nullptr) before_append_(sizeof(store::Record) + changes.size());
  const os::Locked locked(*log_);
  tally_.bytes += log_->append(kind, {&region_, 1}, payload);
  tally_.appending += os::now() - start;
  changes_.clear();
}

}  // namespace nv::snapshot
