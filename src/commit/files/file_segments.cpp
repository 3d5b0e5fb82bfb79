#include "commit/files/file_segments.h"

#include "commit/files/file_keeping.h"
#include "commit/files/file_proxies.h"
#include "commit/regions/ignored_locks.h"
#include "commit/files/loans.h"
#include "commit/segments/segment_mappings.h"
#include "commit/private/private_pages.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr size_t kAlignment = 2 * kMiB;

// A vault keeps its addresses and its frames when it is given back, since other threads may still have it
// mapped, with pages open.
constinit std::array<FileVault, store::kFileVaults> places{};
constinit std::array<bool, store::kFileVaults> is_taken{};
constinit std::atomic<size_t> place_count{0};
constinit Address zone_used = kBoardZone.end;

// With private pages, each thread maps the working copy after the view.
size_t footprint(size_t size) { return (policy == Policy::kPrivate ? 2 : 1) * size; }

// Under ulimit -v, files get as many addresses as the heap does.
size_t largest_new_vault() {
  const size_t all = has_limited_addresses() ? space.size() : kFileZone.end - kBoardZone.end;
  const size_t left = (all - (zone_used - kBoardZone.end)) / footprint(1);
  return place_count == places.size() ? 0 : align_down(std::min(left, store::kLargestVault), kAlignment);
}

// The smallest that is free and large enough.
FileVault reuse(size_t size) {
  std::optional<size_t> best;
  for (size_t each = 0; each < place_count; ++each) {
    const size_t found = places[each].range.size();
    if (!is_taken[each] && found >= size && (!best || found < places[*best].range.size())) best = each;
  }
  if (!best) return {};
  is_taken[*best] = true;
  return places[*best];
}

FileVault add(size_t size) {
  const size_t index = place_count;
  places[index] = {static_cast<VaultId>(store::kFirstFileVault + index), ByteRange::sized(zone_used, size)};
  is_taken[index] = true;
  zone_used += footprint(size);
  define_vault(places[index].id, size, 0, false);
  ++place_count;
  return places[index];
}

// Where the working copy's file has the range.
ByteRange in_working_file(ByteRange range) {
  const FileVault& vault = *file_vault_at(range.begin);
  return ByteRange::sized(file_offset_of_vault(vault.id) + (range.begin - vault.range.begin), range.size());
}

ByteRange find_data(ByteRange range, ByteRange (os::File::*find)(ByteRange) const) {
  if (range.empty()) return {};
  const ByteRange offsets = in_working_file(range);
  const ByteRange data = (*working_file.*find)(offsets);
  return data.empty() ? data : ByteRange::sized(range.begin + (data.begin - offsets.begin), data.size());
}

}  // namespace

ByteRange zone_for_attaching() {
  return file_keeper != nullptr ? ByteRange{kAttachZone.begin, kFileZone.begin} : kAttachZone;
}

ByteRange zone_for_hiding() {
  return file_keeper != nullptr ? ByteRange{kFileZone.end, kSecretZone.end} : kSecretZone;
}

void peek_stored_vault(VaultId vault, ByteRange offsets, void* copy) {
  load_frames(vault, offsets);
  working_file->read_padded(copy, offsets.size(), file_offset_of_vault(vault) + offsets.begin);
}

void destroy_stored_file_vaults() {
  for (VaultId vault = store::kFirstFileVault; vault < store::kVaultLimit; ++vault) {
    if (!is_vacant(vault)) destroy_vault(vault);
  }
}

FileVault take_file_vault(size_t needed, size_t wanted) {
  if (needed > store::kLargestVault) return {};
  needed = align_up(needed, kAlignment);
  const size_t largest = largest_new_vault();
  // What is merely wanted must leave addresses for other files.
  const size_t spare =
      align_down(has_limited_addresses() ? largest / (4 + place_count) : largest, kAlignment);
  wanted = std::max(needed, std::min(align_up(wanted, kAlignment), spare));
  if (const FileVault found = reuse(wanted); found.id != 0) return found;
  return wanted <= largest ? add(wanted) : reuse(needed);
}

FileVault take_file_vault_at(ByteRange range) {
  if (const FileVault* known = file_vault_at(range.begin)) {
    is_taken[known->id - store::kFirstFileVault] = true;
    return *known;
  }
  zone_used = range.begin;
  return add(range.size());
}

void give_file_vault_back(VaultId vault) {
  // What the thread has yet to publish would come after the zeros.
  if (Mount* mount = find_mount(vault)) unmount(*mount);
  map_frame_parts();
  stop_ignoring(ByteRange::sized(key_in_vault(vault, 0), store::kLargestVault));
  drop_file_shadows(places[vault - store::kFirstFileVault].range);
  end_loan(vault);
  const auto discard = [](FrameIndex frame, ByteRange /*part*/) {
    discard_in_frame(store::range_of_frame(frame));
  };
  for_each_frame(vault, {0, kFrameSize}, discard);
  for_each_frame(vault, {kFrameSize, store::kLargestVault}, discard);
  working_file->zero(ByteRange::sized(file_offset_of_vault(vault), store::kLargestVault));
  is_taken[vault - store::kFirstFileVault] = false;
}

bool is_file_vault_taken(VaultId vault) { return is_taken[vault - store::kFirstFileVault]; }

bool is_any_file_vault_taken() {
  return std::ranges::count(std::span(is_taken).first(place_count), true) != 0;
}

const FileVault& adopt_file_vault(std::span<const FileVault> all, VaultId vault) {
  std::ranges::copy(all, places.begin());
  place_count = all.size();
  is_taken[vault - store::kFirstFileVault] = true;
  return places[vault - store::kFirstFileVault];
}

void forget_file_vaults() {
  place_count = 0;
  zone_used = kBoardZone.end;
}

std::span<const FileVault> file_vaults() { return std::span(places).first(place_count); }

const FileVault* file_vault_at(Address address) {
  const std::span all = file_vaults();
  const auto found =
      std::ranges::upper_bound(all, address, {}, [](const FileVault& vault) { return vault.range.end; });
  return found != all.end() && found->range.contains(address) ? &*found : nullptr;
}

void peek_file_vault(ByteRange range, void* copy) {
  working_file->read_padded(copy, range.size(), in_working_file(range).begin);
}

ByteRange next_data_in_file_vault(ByteRange range) { return find_data(range, &os::File::next_data); }

ByteRange from_next_data_in_file_vault(ByteRange range) {
  return find_data(range, &os::File::from_next_data);
}

void clear_in_file_vault(ByteRange range) {
  if (!is_borrowing) return clear_in_vault(range);
  open_borrowed(range.begin);
  punch_file_vault(range);
}

void overwrite_file_vault(ByteRange range, const void* bytes) {
  working_file->write_at(bytes, range.size(), in_working_file(range).begin);
}

void punch_file_vault(ByteRange range) { working_file->zero(in_working_file(range)); }

}  // namespace nv::commit
