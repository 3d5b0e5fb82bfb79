#include "commit/segments/segment_access.h"

#include <sys/mman.h>

#include "commit/segments/restrictions.h"
#include "commit/files/file_segments.h"
#include "commit/files/loans.h"
#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "commit/shared/shared_pages.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

NV_PER_THREAD VaultId last_reached = 0;

bool is_shown_at(const Mount& mount, Address address) {
  return mount.is_shown && address - mount.view < vault_table[mount.vault].size;
}

Mount* mount_attached_at(Address address) {
  if (Mount* last = find_mount(last_reached); last != nullptr && is_shown_at(*last, address)) return last;
  for (Mount& mount : all_mounts()) {
    if (is_shown_at(mount, address)) return last_reached = mount.vault, &mount;
  }
  return nullptr;
}

Reached reach_window(ByteRange range) {
  range = range & ByteRange::sized(kWindowZone.begin, vault_table[window_vault].size);
  if (range.empty() || is_sealed()) return {};
  const size_t needed = range.end - kWindowZone.begin;
  Mount* mount = find_mount(window_vault);
  const bool was_hidden = mount == nullptr || !mount->is_shown || mount->size < needed;
  if (was_hidden) mount = show_mount(window_vault, kWindowZone.begin, needed, true);
  if (mount == nullptr) refuse_vault_mapping(-ENOMEM);
  if (mount->size < needed) grow_mount(*mount, needed);
  return {mount, range, was_hidden};
}

Reached reach_file(const FileVault& vault, ByteRange range) {
  Mount* mount = find_mount(vault.id);
  const bool was_hidden = mount == nullptr;
  if (was_hidden) mount = show_mount(vault.id, vault.range.begin, vault.range.size(), true);
  if (mount == nullptr) refuse_vault_mapping(-ENOMEM);
  return {mount, range & vault.range, was_hidden};
}

// Loads the range, and makes it readable to this thread. Returns whether any of it was not.
bool make_part_readable(const Reached& reached) {
  Mount& mount = *reached.mount;
  if (mount.resting != PROT_NONE) return false;
  const size_t unit = kFrameSize << mount.reach_bits;
  const ByteRange offsets = reached.offsets();
  mount.readable.resize(std::max(mount.readable.size(), offsets.end / unit / 64 + 1));
  bool changed = false;
  for (size_t part = offsets.begin / unit; part * unit < offsets.end; ++part) {
    if ((mount.readable[part / 64] >> part % 64 & 1) != 0) continue;
    const ByteRange opened = ByteRange::sized(part * unit, unit) & ByteRange{0, mount.size};
    load_frames(mount.vault, opened);
    protect(ByteRange::sized(mount.view + opened.begin, opened.size()), PROT_READ);
    mount.readable[part / 64] |= uint64_t{1} << part % 64;
    note_split(mount);
    changed = true;
  }
  return changed;
}

// Calls visit(addresses in the area) for the range's part in each frame, which it assigns if need be.
template <class Visit>
void for_each_place(const Reached& reached, Visit visit) {
  reached.mount->was_written |= policy == Policy::kPrivate;
  for (ByteRange left = reached.offsets(); !left.empty();) {
    const ByteRange part{left.begin, std::min(left.end, align_up(left.begin + 1, kFrameSize))};
    visit(in_area(take_frame(reached.mount->vault, part.begin), part));
    left.begin = part.end;
  }
}

void open_shared_part(const Reached& reached) {
  const ByteRange whole{align_down(reached.range.begin, kFrameSize), align_up(reached.range.end, kFrameSize)};
  for_each_place({reached.mount, whole}, mark_dirty);
  protect(whole, PROT_READ | PROT_WRITE);
  note_split(*reached.mount);
}

}  // namespace

Reached reach_vault(ByteRange range, Access access) {
  if (is_borrowing) return {};
  if (kWindowZone.contains(range.begin)) return reach_window(range);
  if (const FileVault* file = file_vault_at(range.begin)) return reach_file(*file, range);
  if (!kAttachZone.contains(range.begin)) return {};
  const auto find = [&] {
    Mount* mount = mount_attached_at(range.begin);
    return mount != nullptr && (access == Access::kRead || mount->is_writable) ? mount : nullptr;
  };
  Mount* mount = find();
  const bool was_hidden = mount == nullptr;
  if (was_hidden && !is_sealed()) vault_client->reveal(range.begin), mount = find();
  if (mount == nullptr) return {};
  return {mount, range & ByteRange::sized(mount->view, vault_table[mount->vault].size), was_hidden};
}

Territory territory_of(const Mount& mount) {
  const Vault& vault = vault_table[mount.vault];
  return {mount.vault, ByteRange::sized(mount.view, vault.size), vault.books_size};
}

Territory territory_at(Address address) {
  const Mount* mount =
      is_in_vault_zone(address) ? reach_vault({address, address + 1}, Access::kRead).mount : nullptr;
  return mount != nullptr ? territory_of(*mount) : Territory{};
}

Address place_in_area(Address address) {
  const Reached reached = reach_vault({address, address + 1}, Access::kRead);
  if (reached.mount == nullptr) return 0;
  return in_area(take_frame(reached.mount->vault, reached.offsets().begin), reached.offsets()).begin;
}

bool vault_fault(Address address, Access access) {
  if (is_borrowing) return access == Access::kWrite ? open_borrowed(address) : show_borrowed(address);
  // Resting closes pages, and a read may be the inspector's, in the middle of comparing them.
  if (!is_comparing && limit_splits()) return true;
  const Reached reached = reach_vault({address, address + 1}, access);
  if (reached.mount == nullptr) return false;
  const bool was_hidden = make_part_readable(reached) || reached.was_hidden;
  if (access == Access::kRead || policy == Policy::kNone) return was_hidden;
  if (policy == Policy::kShared) {
    open_shared_part(reached);
    populate_if_filling(address);
    return true;
  }
  bool opened = false;
  for_each_place(reached, [&](ByteRange place) { opened = open_for_write(store::page_of(place.begin)); });
  return opened || was_hidden;
}

void open_vault_buffer(ByteRange range, Access access) {
  if (is_borrowing) access == Access::kWrite ? open_borrowed(range.begin) : show_borrowed(range.begin);
  const Reached reached = reach_vault(range.whole_pages(), access);
  if (reached.mount == nullptr) return;
  process::apply_keys();
  make_part_readable(reached);
  if (access == Access::kRead || policy == Policy::kNone) return;
  if (policy == Policy::kShared) {
    open_shared_part(reached);
    return remember_buffer(reached.range);
  }
  for_each_place(reached, [](ByteRange place) {
    open_pages.open(store::page_of(place.begin), store::page_of(place.end));
  });
}

bool write_in_vault(ByteRange range, const std::byte* bytes) {
  const Reached reached = reach_vault(range, Access::kWrite);
  if (reached.mount == nullptr || reached.range.size() != range.size()) return false;
  // Bytes that reach the working copy ahead of their merge would pass for a child's.
  if (store::is_file_vault(reached.mount->vault) && loan_count != 0) return false;
  if (inspector != nullptr) inspector->inspect_write(territory_of(*reached.mount), range, bytes);
  make_part_readable(reached);
  for_each_place(reached,
                 [&](ByteRange place) { write_private(place, std::exchange(bytes, bytes + place.size())); });
  // Reading the source may have rested the view.
  reached.mount->was_written = true;
  return true;
}

void protect_vaults_again() {
  for (Mount& mount : all_mounts()) {
    if (mount.is_split) rest_mount(mount);
  }
}

void mark_dirty_in_vaults(ByteRange range) {
  for (const Mount& mount : all_mounts()) {
    if (!mount.is_shown || !mount.range().overlaps(range)) continue;
    for_each_frame(mount.vault, mount.offsets_of(mount.range() & range),
                   [](FrameIndex frame, ByteRange part) {
                     load_frame(frame);
                     mark_dirty(in_area(frame, part));
                   });
  }
}

void clear_in_vault(ByteRange range) {
  if (policy != Policy::kPrivate) return discard_in_vault(range);
  const Reached reached = reach_block(range);
  const size_t start = file_offset_of_vault(reached.mount->vault);
  load_frames(reached.mount->vault, reached.offsets());
  for_each_working_data(ByteRange::sized(start + reached.offsets().begin, range.size()), [&](ByteRange data) {
    os::clear_pages(ByteRange::sized(reached.mount->view + (data.begin - start), data.size()));
  });
}

void discard_in_vault(ByteRange range) {
  const Reached reached = reach_block(range);
  const VaultId vault = reached.mount->vault;
  for_each_frame(vault, reached.offsets(),
                 [](FrameIndex frame, ByteRange part) { discard_in_frame(in_area(frame, part)); });
  working_file->zero(ByteRange::sized(file_offset_of_vault(vault) + reached.offsets().begin, range.size()));
}

Address view_of_frame_page(PageIndex page) {
  const Frame& frame = frame_holding(page);
  return find_mount(frame.vault)->view + frame.offset() + page % store::kFramePages * kPageSize;
}

Address working_copy_of_frame_page(PageIndex page) {
  const Frame& frame = frame_holding(page);
  const size_t offset = frame.offset() + page % store::kFramePages * kPageSize;
  return mount_covering(frame.vault, offset + kPageSize).working_copy() + offset;
}

}  // namespace nv::commit
