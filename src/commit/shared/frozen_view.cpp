#include "commit/shared/frozen_view.h"

#include "commit/segments/extents.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constinit uint64_t destroyed_at_snapshot = 0;

// Once a vault has gone, a frame may have changed hands since the snapshot.
bool is_current() { return vaults_destroyed == destroyed_at_snapshot; }

}  // namespace

void FrozenStripe::note_snapshot() { destroyed_at_snapshot = vaults_destroyed; }

FrozenStripe::FrozenStripe(Address stripe,
                           std::span<const Page, kStripePages> pages)  // NOLINT(*-member-init)
    : address_(stripe), pages_(pages) {
  if (!store::is_in_frame(store::page_of(stripe))) return;
  const Frame& frame = frame_holding(store::page_of(stripe));
  const Vault& vault = vault_table[frame.vault];
  territory_ = {frame.vault, ByteRange::sized(kWindowZone.begin, vault.size), vault.books_size};
  address_ = vault.size != 0 && is_current() ? kWindowZone.begin + frame.offset() : 0;
}

void FrozenStripe::inspect(size_t page) {
  if (inspector != nullptr && address_ != 0)
    inspector->inspect_frozen(territory_, address_ + page * kPageSize, pages_[page], *this);
}

bool FrozenStripe::read(Address address, void* to, size_t size) {
  if (address - address_ < kStripeSize)
    return std::memcpy(to, at(address_of(pages_.data()) + address - address_), size), true;
  if (const Address page = align_down(address, kPageSize); std::exchange(cached_at_, page) != page) {
    const ByteRange offsets = ByteRange::sized(page - territory_.range.begin, kPageSize);
    const FrameIndex frame = territory_.vault != 0 ? find_frame(territory_.vault, offsets.begin) : 0;
    is_cached_ = territory_.vault == 0
                     ? peek_frozen(offsets, &cache_)
                     : frame != 0 && peek_frozen(in_area(frame, offsets), &cache_) && is_current();
  }
  if (is_cached_) std::memcpy(to, at(address_of(&cache_) + address % kPageSize), size);
  return is_cached_;
}

}  // namespace nv::commit
