#include "commit/segments/extents.h"

#include <bit>

#include "commit/disk_space.h"
#include "commit/regions/ignored_locks.h"
#include "commit/segments/segment_mappings.h"
#include "commit/private/private_pages.h"
#include "commit/regions/lock_proxies.h"
#include "commit/shared/shared_pages.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit Frame* frame_table = nullptr;
constinit Vault* vault_table = nullptr;
constinit std::atomic<uint64_t> vaults_destroyed{0};

namespace {

using store::FrameRecord;
using store::range_of_frame;

constexpr size_t kBuckets = 1 << 20;

// Guards all changes to the tables. It comes before the log's lock.
constinit os::Lock frame_lock;
constinit std::atomic<FrameIndex>* buckets = nullptr;
constinit FrameIndex frames_used = 0;
constinit FrameIndex free_frames = 0;
constinit VaultId highest_stored = 0;
constinit os::Lock loading_locks[16];
NV_PER_THREAD bool has_frame_parts = false;

// The tables shrink with the limit on address space, as the heap does.
FrameIndex most_frames() { return space.size() / kGiB * store::kMaxFrames / (store::kSpaceSize / kGiB); }

std::atomic<FrameIndex>& bucket_of(VaultId vault, size_t offset) {
  return buckets[((vault * 0x9e3779b97f4a7c15 >> 32) + offset / kFrameSize) % kBuckets];
}

// Without the lock, it may miss one while another vault is being destroyed.
FrameIndex search(VaultId vault, size_t offset) {
  FrameIndex frame = bucket_of(vault, offset);
  while (frame != 0 && (frame_table[frame].vault != vault || frame_table[frame].chunk != offset / kFrameSize))
    frame = frame_table[frame].next_in_bucket;
  return frame;
}

void link_frame(FrameIndex index, FrameRecord record) {
  Frame& frame = frame_table[index];
  std::atomic<FrameIndex>& bucket = bucket_of(record.vault, record.chunk * kFrameSize);
  frame.chunk = record.chunk;
  frame.vault = record.vault;
  frame.next = vault_table[record.vault].frames;
  frame.next_in_bucket = bucket.load();
  vault_table[record.vault].frames = index;
  bucket = index;
}

void unlink_frame(FrameIndex index) {
  Frame& frame = frame_table[index];
  std::atomic<FrameIndex>* link = &bucket_of(frame.vault, frame.offset());
  while (*link != index) link = &frame_table[*link].next_in_bucket;
  *link = frame.next_in_bucket.load();
  frame.vault = 0;
  frame.next = std::exchange(free_frames, index);
}

void write_record(FrameIndex frame, FrameRecord record, WordLogger log = nullptr) {
  const Address place = store::address_of_frame_record(frame);
  const auto word = std::bit_cast<uint64_t>(record);
  if (policy != Policy::kPrivate) return write_shared_word(place, word);
  log != nullptr ? log(place, word) : log_word(place, word);
}

// `with_data` is false if all of it is about to be discarded.
void load(FrameIndex index, bool with_data) {
  Frame& frame = frame_table[index];
  if (!frame.is_unloaded) return;
  const os::Locked locked(loading_locks[index % std::size(loading_locks)]);
  if (!frame.is_unloaded) return;
  const PageIndex first = store::first_page_of(index);
  with_data ? load_piece(first) : load_fingerprints(first);
  frame.is_unloaded = false;
  --vault_table[frame.vault].unloaded;
}

bool read_table(FrameIndex table, store::Error& error) {
  frame_table[table].is_unloaded = true;
  load_frame(table);
  const os::ScopedArray<FrameRecord> records(store::kFramesPerTable);
  working_file->read_padded(records.begin(), kFrameSize, file_offset_of(store::first_page_of(table)));
  for (FrameIndex frame = table + 1; frame < table + store::kFramesPerTable; ++frame) {
    const FrameRecord record = records[frame - table];
    if (record.vault == 0) continue;
    if (!record.is_plausible() || frame >= most_frames() ||
        search(record.vault, record.chunk * kFrameSize) != 0) {
      return the_store->directory().damaged(store::FileId::kFrames, error, "the record of frame ", frame,
                                            " is invalid. See nvthreads check");
    }
    link_frame(frame, record);
    frame_table[frame].is_unloaded = true;
    vault_table[record.vault].unloaded = ++vault_table[record.vault].stored;
    if (!store::is_file_vault(record.vault)) highest_stored = std::max(highest_stored, record.vault);
    frames_used = std::max(frames_used, frame + 1);
  }
  return true;
}

}  // namespace

size_t file_offset_of(PageIndex page) {
  if (!store::is_in_frame(page)) return kPagesOffset + page * kPageSize;
  const FrameIndex index = store::frame_of(page);
  const Frame& frame = frame_table[index];
  const size_t within = page % store::kFramePages * kPageSize;
  // Vault 0 has the tables, and zeros for the free frames.
  if (store::is_table(index))
    return file_offset_of_vault(0) + (1 + index / store::kFramesPerTable) * kFrameSize + within;
  return (frame.vault == 0 ? file_offset_of_vault(0) : file_offset_of_vault(frame.vault) + frame.offset()) +
         within;
}

bool start_frames(store::Error& error) {
  const size_t stored = policy == Policy::kNone ? 0 : align_up(stored_frames_size, kFrameSize) / kFrameSize;
  if (stored > most_frames())
    return error.set(ENOMEM, "the store ", store_path(),
                     " has too much in spaces, pools and files for ulimit -v");
  constexpr size_t kFramesOffset = store::kVaultLimit * sizeof(Vault) + kBuckets * sizeof *buckets;
  const long memory =
      process::map_shared(0, align_up(kFramesOffset + most_frames() * sizeof(Frame), kPageSize));
  if (os::failed(memory))
    return error.set(memory, "cannot reserve memory for spaces, pools and files (see ulimit -v)");
  // The keeper sees what the main thread has mapped.
  process::spread_mappings();
  vault_table = at<Vault>(memory);
  buckets = at<std::atomic<FrameIndex>>(memory + store::kVaultLimit * sizeof(Vault));
  frame_table = at<Frame>(memory + kFramesOffset);
  frames_used = stored;
  for (FrameIndex table = 0; table < stored; table += store::kFramesPerTable) {
    if (!read_table(table, error)) return false;
  }
  for (FrameIndex frame = frames_used; frame-- > 0;) {
    if (!store::is_table(frame) && frame_table[frame].vault == 0)
      frame_table[frame].next = std::exchange(free_frames, frame);
  }
  extend_frames(frames_used);
  return true;
}

void map_frame_parts() {
  if (policy == Policy::kNone) return;
  ensure_view();
  if (std::exchange(has_frame_parts, true)) return;
  for (const size_t part : {kVersionsOffset, kShadowDirectoryOffset})
    map_part(part + store::kFirstFramePage * sizeof(uint32_t),
             most_frames() * (store::kFramePages * sizeof(uint32_t)));
}

void forget_frames() {
  has_frame_parts = false;
  free_frames = 0;
}

FrameIndex find_frame(VaultId vault, size_t offset) {
  const uint64_t before = vaults_destroyed;
  const FrameIndex frame = search(vault, offset);
  if (frame != 0 || (before % 2 == 0 && vaults_destroyed == before)) return frame;
  const os::Locked locked(frame_lock);
  return search(vault, offset);
}

FrameIndex take_frame(VaultId vault, size_t offset, WordLogger log) {
  if (const FrameIndex frame = search(vault, offset)) return frame;
  const os::Locked locked(frame_lock);
  FrameIndex frame = search(vault, offset);
  if (frame != 0) return frame;
  if (free_frames != 0) {
    frame = std::exchange(free_frames, frame_table[free_frames].next);
  } else {
    frame = frames_used + (store::is_table(frames_used) ? 1 : 0);
    if (frame >= most_frames())
      os::fatal("the store ", store_path(), " is full: spaces, pools and files have written to ",
                frame * kFrameSize / kGiB, " GiB");
    extend_frames(frames_used = frame + 1);
  }
  const FrameRecord record{vault, static_cast<uint32_t>(offset / kFrameSize)};
  write_record(frame, record, log);
  link_frame(frame, record);
  return frame;
}

void load_frame(FrameIndex frame) { load(frame, true); }

void discard_in_frame(ByteRange range) {
  load(store::frame_of(store::page_of(range.begin)), range.size() != kFrameSize);
  policy == Policy::kPrivate ? discard_private(range) : discard_shared(range);
}

void define_vault(VaultId vault, size_t size, size_t books_size, bool is_secret) {
  vault_table[vault].books_size = books_size;
  vault_table[vault].size = size;
  vault_table[vault].is_secret = is_secret;
}

bool is_vacant(VaultId vault) { return vault_table[vault].size == 0 && vault_table[vault].frames == 0; }

// A frame is discarded before it is freed, so a crash in between leaves it to be destroyed again.
void destroy_vault(VaultId id) {
  map_frame_parts();
  if (Mount* mount = find_mount(id)) unmount(*mount);
  Vault& vault = vault_table[id];
  const os::Locked locked(frame_lock);
  ++vaults_destroyed;
  ++vault.generation;
  stop_ignoring(ByteRange::sized(key_in_vault(id, 0), store::kLargestVault));
  while (const FrameIndex frame = vault.frames) {
    drop_shadows_in_area(range_of_frame(frame));
    discard_in_frame(range_of_frame(frame));
    write_record(frame, {});
    vault.frames = frame_table[frame].next;
    unlink_frame(frame);
  }
  // Reading takes memory too.
  working_file->zero(ByteRange::sized(file_offset_of_vault(id), store::kLargestVault));
  vault.size = vault.stored = 0;
  ++vaults_destroyed;
}

void destroy_undefined_vaults() {
  for (VaultId vault = 1; vault <= highest_stored; ++vault) {
    if (vault_table[vault].size == 0 && !is_vacant(vault)) destroy_vault(vault);
  }
}

}  // namespace nv::commit
