#include "features/checked/place.h"

#include "features/checked/shadow.h"
#include "commit/segments/segments.h"
#include "heap/validator.h"
#include "heap/names.h"
#include "heap/spans.h"
#include "heap/survey.h"
#include "features/spaces/pools.h"
#include "features/views/allocation.h"

namespace nv::checked {
namespace {

constexpr heap::OwnView kOwnView;

NV_PER_THREAD heap::Hints hints{};
NV_PER_THREAD store::VaultId last_pool = 0;

// A block whose last word is broken counts as whole, and is left to the commit's check.
Place place_at(const heap::Spot& spot, store::VaultId vault) {
  Place place{Place::kLive, vault, spot.range, spot.range};
  if (spot.kind != heap::Spot::kLive)
    return {spot.kind == heap::Spot::kFree ? Place::kFree : Place::kBooks, vault, spot.range, {}};
  if (spot.is_guarded)
    place.object.end =
        spot.range.begin + heap::read_size(spot.range, heap::ReadInPlace()).value_or(spot.range.size());
  if (vault != 0) place.object.begin += heap::vault_rules->header_size(vault);
  return place;
}

Place place_in_vault(store::VaultId vault, heap::Arena arena, Address address) {
  if (arena.books().contains(address)) return {Place::kBooks, vault, arena.books(), {}};
  if (!arena.data().contains(address)) return {};
  return place_at(heap::locate(heap::ArenaBooks(kOwnView, arena), address, hints), vault);
}

}  // namespace

store::VaultId pool_at(Address address) {
  const auto holds = [=](store::VaultId vault) {
    const spaces::Pool& pool = spaces::pool_table[vault];
    const Address start = pool.address;
    return start != 0 && address - start < pool.extent();
  };
  if (!commit::kAttachZone.contains(address) || spaces::pool_table == nullptr) return 0;
  if (holds(last_pool)) return last_pool;
  for (store::VaultId vault = 1; vault <= spaces::highest_pool; ++vault) {
    if (holds(vault)) return last_pool = vault;
  }
  return 0;
}

Place place_of(Address address) {
  if (views::owns(at(address))) return {};
  if (heap::kHeapRange.contains(address)) {
    if (heap::span_of(address) >= heap::span_count)
      return {Place::kFree, 0, ByteRange::sized(align_down(address, heap::kSpanSize), heap::kSpanSize), {}};
    return place_at(heap::locate(heap::HeapBooks(kOwnView), address, hints), 0);
  }
  if (kHeapAndBooks.contains(address))
    return {Place::kBooks, 0, {kHeapAndBooks.begin, heap::kHeapRange.begin}, {}};
  if (commit::window_vault != 0 && spaces::kWindow.contains(address))
    return place_in_vault(commit::window_vault, spaces::kSpaceArena, address);
  const store::VaultId pool = pool_at(address);
  return pool != 0 ? place_in_vault(pool, spaces::pool_table[pool].arena(), address) : Place{};
}

void name_object(store::VaultId vault, Address object, bool on_keeper, os::Text& text) {
  if (vault != 0) return heap::vault_rules->describe(vault, object, on_keeper, text);
  bool is_named = false;
  heap::for_each_name(on_keeper, [&](const heap::NameRecord& record, std::string_view name) {
    is_named = record.object == object && !heap::is_hidden_name(name);
    if (is_named) text.add("\"", name, "\"");
    return is_named;
  });
  if (!is_named) text.add("an object without a name");
}

}  // namespace nv::checked
