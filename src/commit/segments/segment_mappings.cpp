#include "commit/segments/segment_mappings.h"

#include <sys/mman.h>

#include <bit>

#include "commit/segments/restrictions.h"
#include "commit/files/file_segments.h"
#include "commit/private/private_pages.h"
#include "commit/key_protection.h"
#include "commit/working_copy.h"
#include "os/random.h"

namespace nv::commit {
namespace {

constexpr size_t kMostHidden = 256;
constexpr size_t kMostMounts = kMostAttached + kMostHidden + store::kFileVaults + 2;
constexpr size_t kMostSplits = 8192;
// The others are left to the rest of the runtime.
constexpr size_t kMostKeys = 12;
// Loading this many frames takes about as long as opening a store.
constexpr uint32_t kFewFrames = 4;

NV_PER_THREAD os::Array<Mount> mounts;
// For each vault, one more than the index of its mount, or 0.
NV_PER_THREAD uint16_t* slots = nullptr;
NV_PER_THREAD std::array<process::ProtectionKey, kMostKeys> keys_taken{};
NV_PER_THREAD uint64_t showings = 0;
NV_PER_THREAD size_t splits = 0;
NV_PER_THREAD Address berth_cursor = kBerthZone.begin;
NV_PER_THREAD bool is_unlocked = false;

bool is_secret(const Mount& mount) { return vault_table[mount.vault].is_secret; }

void check_vault_mapping(long result) {
  if (os::failed(result)) refuse_vault_mapping(result);
}

template <class Test>
bool evict(Test may_go) {
  Mount* oldest = nullptr;
  for (Mount& mount : mounts) {
    if (mount.vault != 0 && !mount.is_shown && may_go(mount) &&
        (oldest == nullptr || mount.last_shown < oldest->last_shown))
      oldest = &mount;
  }
  if (oldest != nullptr) unmount(*oldest);
  return oldest != nullptr;
}

const Mount* mount_berthed_in(ByteRange range) {
  const Mount* found =
      std::ranges::find_if(mounts, [&](const Mount& each) { return each.berth.overlaps(range); });
  return found != mounts.end() ? found : nullptr;
}

ByteRange find_secret_berth(size_t size, size_t alignment) {
  for (int attempt = 0; attempt < 64; ++attempt) {
    if (const ByteRange berth = os::random_place(zone_for_hiding(), size, alignment);
        mount_berthed_in(berth) == nullptr)
      return berth;
  }
  return {};
}

ByteRange find_next_berth(size_t size) {
  for (const Address start : {berth_cursor, kBerthZone.begin}) {
    for (ByteRange berth = ByteRange::sized(start, size); berth.end <= kBerthZone.end;) {
      const Mount* other = mount_berthed_in(berth);
      if (other == nullptr) return berth_cursor = berth.end, berth;
      berth = ByteRange::sized(other->berth.end, size);
    }
  }
  return {};
}

// Under ulimit -v, hidden views make way.
bool make_room(size_t size) {
  const auto fits = [&] {
    const long result = os::sys(SYS_mmap, kVoidZone.begin, size, PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return !os::failed(result) && os::sys(SYS_munmap, result, size) == 0;
  };
  while (has_limited_addresses() && !fits()) {
    if (!evict([](const Mount& /*mount*/) { return true; })) return false;
  }
  return true;
}

// Returns an empty range if there is no room.
ByteRange find_berth(VaultId vault, size_t mapped) {
  const size_t size = (policy == Policy::kPrivate ? 2 : 1) * mapped;
  const bool secret = vault_table[vault].is_secret;
  if (!make_room(size)) return {};
  if (store::is_file_vault(vault))
    return ByteRange::sized(file_vaults()[vault - store::kFirstFileVault].range.begin, size);
  for (;;) {
    const ByteRange berth = secret ? find_secret_berth(size, vault_alignment(mapped)) : find_next_berth(size);
    if (!berth.empty() || !evict([&](const Mount& mount) { return is_secret(mount) == secret; }))
      return berth;
  }
}

process::ProtectionKey find_key() {
  if (!options.settings->keys) return process::kNoProtectionKey;
  for (bool may_evict = true;; may_evict = false) {
    auto* const vacant = std::ranges::find(keys_taken, process::kNoProtectionKey);
    if (vacant != keys_taken.end() && (*vacant = process::take_key()) != process::kNoProtectionKey)
      return *vacant;
    if (!may_evict || !evict([](const Mount& mount) { return mount.key != process::kNoProtectionKey; }))
      return process::kNoProtectionKey;
  }
}

size_t size_to_map(VaultId id, size_t needed) {
  const Vault& vault = vault_table[id];
  if (store::is_file_vault(id)) return vault.size;
  return align_up(vault.is_secret ? vault.size : std::min(vault.size, needed + needed / 4),
                  vault_alignment(vault.size));
}

// A new thread maps its own, and a core dump should not read a terabyte of holes.
void map_vault(const Mount& mount, Address address, int protection, int flags) {
  check_vault_mapping(working_file->map(address, mount.size, PROT_NONE, flags | MAP_FIXED,
                                        file_offset_of_vault(mount.vault)));
  os::sys(SYS_madvise, address, mount.size, MADV_DONTFORK);
  os::sys(SYS_madvise, address, mount.size, MADV_DONTDUMP);
  check_vault_mapping(mount.key != process::kNoProtectionKey
                          ? os::sys(SYS_pkey_mprotect, address, mount.size, protection, mount.key)
                          : os::sys(SYS_mprotect, address, mount.size, protection));
}

void map_working_copy(const Mount& mount) {
  if (policy != Policy::kPrivate) return;
  map_vault(mount, mount.working_copy(), PROT_READ | PROT_WRITE, MAP_SHARED);
  // One under a key of its own is as open as its view, at an address that is secret.
  if (mount.key == process::kNoProtectionKey)
    shield_working_copy(ByteRange::sized(mount.working_copy(), mount.size));
  for (const Fence& fence : fences_in(mount.vault)) {
    const ByteRange part = fence.range & ByteRange::sized(kWindowZone.begin, mount.size);
    if (!part.empty() && (fence.protection & PROT_WRITE) == 0)
      check_vault_mapping(os::sys(SYS_mprotect, mount.working_copy() + (part.begin - kWindowZone.begin),
                                  part.size(), PROT_NONE));
  }
}

// Once half of a vault has been loaded, the rest costs less than opening its parts again after each move.
int resting_protection(const Mount& mount) {
  if (policy == Policy::kNone) return PROT_READ | (mount.is_writable ? PROT_WRITE : 0);
  const Vault& vault = vault_table[mount.vault];
  if (vault.unloaded > std::max(kFewFrames, vault.stored / 2)) return PROT_NONE;
  for (FrameIndex frame = vault.frames; frame != 0 && vault.unloaded != 0; frame = frame_table[frame].next)
    load_frame(frame);
  return PROT_READ;
}

// `address` is 0 to leave it hidden.
Mount* add_mount(VaultId vault, Address address, size_t needed, bool is_writable) {
  map_frame_parts();
  if (slots == nullptr) {
    slots = static_cast<uint16_t*>(os::map_private(store::kVaultLimit * sizeof *slots));
    mounts.reserve(kMostMounts);
  }
  const auto is_hidden = [](const Mount& mount) { return mount.vault != 0 && !mount.is_shown; };
  while (static_cast<size_t>(std::ranges::count_if(mounts, is_hidden)) >= kMostHidden) evict(is_hidden);
  const size_t size = size_to_map(vault, needed);
  const ByteRange berth = find_berth(vault, size);
  if (berth.empty()) return nullptr;
  const process::ProtectionKey key = vault_table[vault].is_secret ? find_key() : process::kNoProtectionKey;
  Mount* mount = std::ranges::find(mounts, 0U, &Mount::vault);
  if (mount == mounts.end()) mounts.push_back({});
  slots[vault] = static_cast<uint16_t>(1 + mount - mounts.begin());
  *mount = {.vault = vault,
            .generation = vault_table[vault].generation,
            .view = address != 0 ? address : berth.begin,
            .size = size,
            .berth = berth,
            .key = key,
            .resting = PROT_NONE,
            .is_shown = address != 0,
            .is_writable = is_writable,
            .was_written = false,
            .is_split = false,
            .reach_bits = 0,
            .readable = {},
            .last_shown = ++showings};
  process::set_key_locked(key, false);
  map_vault(*mount, mount->view, PROT_NONE,
            policy == Policy::kPrivate ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED);
  if (policy == Policy::kPrivate) prime_private_view(mount->range(), mount->view);
  map_working_copy(*mount);
  // A fenced part must not be readable in the berth.
  if (mount->is_shown) mount->resting = resting_protection(*mount);
  protect(mount->range(), mount->resting);
  process::set_key_locked(key, !mount->is_shown && !is_unlocked);
  return mount;
}

// Fails if the range is not one mapping, before Linux 6.17.
bool move_mount(Mount& mount, Address to) {
  if (os::failed(os::sys(SYS_mremap, mount.view, mount.size, mount.size, MREMAP_MAYMOVE | MREMAP_FIXED, to)))
    return unmount(mount), false;
  process::count(Counter::kMoves);
  mount.view = to;
  return true;
}

}  // namespace

void refuse_vault_mapping(long error) {
  os::fatal("cannot map a space, pool or file (see ulimit -v and vm.max_map_count): ", os::Errno{error});
}

std::span<Mount> all_mounts() { return {mounts.begin(), mounts.size()}; }

Mount* find_mount(VaultId vault) {
  if (slots == nullptr || slots[vault] == 0) return nullptr;
  Mount& mount = mounts[slots[vault] - 1];
  if (mount.generation == vault_table[vault].generation.load(std::memory_order_relaxed)) return &mount;
  unmount(mount);
  return nullptr;
}

Mount* show_mount(VaultId vault, Address address, size_t size, bool is_writable) {
  Mount* mount = find_mount(vault);
  if (mount != nullptr && mount->is_shown && mount->view != address)
    hide_mount(*mount), mount = find_mount(vault);
  if (mount == nullptr || (!mount->is_shown && !move_mount(*mount, address)))
    return add_mount(vault, address, size, is_writable);
  const bool must_rest =
      policy == Policy::kNone ? mount->is_writable != is_writable : mount->is_shown && !is_writable;
  mount->is_shown = true;
  mount->is_writable = is_writable;
  mount->last_shown = ++showings;
  process::set_key_locked(mount->key, false);
  if (must_rest || (mount->resting == PROT_NONE && !mount->is_split)) rest_mount(*mount);
  return mount;
}

void hide_mount(Mount& mount) {
  if (!fences_in(mount.vault).empty()) return unmount(mount);
  rest_mount(mount);
  mount.is_shown = false;
  if (move_mount(mount, mount.berth.begin)) process::set_key_locked(mount.key, !is_unlocked);
}

// The last mapping grows in place, so that the view can become one again.
void grow_mount(Mount& mount, size_t size) {
  size = size_to_map(mount.vault, size);
  const ByteRange added{mount.view + mount.size, mount.view + size};
  if (policy == Policy::kPrivate) os::sys(SYS_munmap, mount.working_copy(), mount.size);
  mount.berth = {};
  mount.berth = find_berth(mount.vault, size);
  if (mount.berth.empty()) refuse_vault_mapping(-ENOMEM);
  check_vault_mapping(os::sys(SYS_mremap, added.begin - kPageSize, kPageSize, kPageSize + added.size(), 0));
  mount.size = size;
  protect(added, mount.resting);
  map_working_copy(mount);
}

Mount& mount_covering(VaultId vault, size_t size) {
  Mount* mount = find_mount(vault);
  if (mount != nullptr && mount->size >= size) return *mount;
  if (mount != nullptr && mount->is_shown) return grow_mount(*mount, size), *mount;
  if (mount != nullptr) unmount(*mount);
  mount = add_mount(vault, 0, size, false);
  if (mount == nullptr) refuse_vault_mapping(-ENOMEM);
  return *mount;
}

void unmount(Mount& mount) {
  if (std::exchange(mount.was_written, false)) close_vault(mount.vault, false);
  if (mount.view != mount.berth.begin) os::sys(SYS_munmap, mount.view, mount.size);
  os::sys(SYS_munmap, mount.berth.begin, mount.berth.size());
  process::give_key(mount.key);
  std::ranges::replace(keys_taken, mount.key, process::kNoProtectionKey);
  mount.readable.release();
  slots[mount.vault] = 0;
  mount = {};
  self.writable = {};
}

void rest_mount(Mount& mount) {
  if (std::exchange(mount.was_written, false)) close_vault(mount.vault, false);
  const int resting =
      mount.resting == PROT_READ && policy != Policy::kNone ? PROT_READ : resting_protection(mount);
  const bool differs = std::exchange(mount.resting, resting) != resting;
  if (!std::exchange(mount.is_split, false) && !differs) return;
  protect(mount.range(), resting);
  mount.readable.release();
  self.writable = {};
}

void note_split(Mount& mount) {
  mount.is_split = true;
  ++splits;
}

// Touching a large vault at random must come to an end of faults, so each round opens larger parts.
bool limit_splits() {
  if (splits < kMostSplits) return false;
  splits = 0;
  for (Mount& mount : mounts) {
    if (!mount.is_split) continue;
    size_t parts = 0;
    for (const uint64_t word : mount.readable) parts += std::popcount(word);
    rest_mount(mount);
    if (parts >= kMostSplits / 2) ++mount.reach_bits;
  }
  return true;
}

void Unlocked::set(bool unlocked) {
  is_unlocked = unlocked;
  for (const Mount& mount : mounts) process::set_key_locked(mount.key, !unlocked && !mount.is_shown);
}

void forget_mounts() {
  for (process::ProtectionKey& key : keys_taken)
    process::give_key(std::exchange(key, process::kNoProtectionKey));
  mounts = {};
  slots = nullptr;
  splits = 0;
}

}  // namespace nv::commit
