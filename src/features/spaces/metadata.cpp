#include "features/spaces/metadata.h"

#include "commit/regions/regions.h"
#include "commit/regions/lock_proxies.h"
#include "commit/segments/segments.h"
#include "heap/guards.h"
#include "heap/watcher.h"
#include "os/futex.h"
#include "os/random.h"
#include "process/memory/address_space.h"

namespace nv::spaces {
namespace {

using heap::accounts;

struct Ledger {
  os::Lock lock;
  std::atomic<size_t> idle_bytes;  // What this run has freed since it last gave back.
};

constinit Ledger* ledgers = nullptr;

commit::Key key_of_books(VaultId vault) { return commit::key_in_vault(vault, 0); }

// A block that is withheld stays allocated while another is found, and serves after all if there is none.
heap::Arena::Block take_unwatched(VaultId vault, const heap::Arena& arena, size_t size) {
  const heap::Arena::Block block = arena.allocate(size, 16);
  if (heap::watcher == nullptr || block.address == 0 ||
      !heap::watcher->withholds_in_vault(vault, block.address - arena.books().begin))
    return block;
  const heap::Arena::Block other = take_unwatched(vault, arena, size);
  return other.address != 0 ? arena.deallocate(block.address), other : block;
}

}  // namespace

bool Books::reserve(store::Error& error) {
  heap::freed_salt = os::random_word();
  const long memory = process::map_shared(0, store::kMaxVaults * sizeof(Ledger));
  ledgers = at<Ledger>(memory);
  return !os::failed(memory) ||
         error.set(memory, "cannot reserve memory for spaces and pools (see ulimit -v)");
}

Books::Books(VaultId vault, heap::Arena arena) : vault_(vault), arena_(arena) {
  ledgers[vault].lock.lock();
  commit::refresh();
}

Books::~Books() {
  accounts.is_in_arena = false;
  if (is_changed_) commit::publish_early(key_of_books(vault_));
  ledgers[vault_].lock.unlock();
}

void Books::begin_change() {
  if (!std::exchange(is_changed_, true)) commit::acquire(key_of_books(vault_));
  accounts.is_in_arena = accounts.has_used_arena = true;
}

heap::Arena::Block Books::take(size_t size) {
  begin_change();
  if (size > arena_.data().size()) return {};
  return take_unwatched(vault_, arena_, size + std::max(heap::least_slack, heap::kTrailerSize));
}

void Books::prepare(const heap::Arena::Block& block, size_t size, ObjectHeader header) {
  const ByteRange range = ByteRange::sized(block.address, block.size);
  const heap::Unfinished unfinished(range.begin);
  if (!block.is_fresh)
    range.size() > heap::kLargestSmall ? commit::clear_in_vault(range)
                                       : void(std::memset(at(range.begin), 0, range.size()));
  if (header.id != 0) *at<ObjectHeader>(range.begin) = header;
  heap::write_canary(range, size);
}

bool Books::deallocate(Address block) {
  const ByteRange range = ByteRange::sized(block, arena_.size_of(block));
  heap::guarded_size(range);
  begin_change();
  commit::drop_shadows(range);
  const heap::Unfinished unfinished(range.begin);
  heap::give_up_changes(range);
  if (heap::watcher != nullptr) heap::watcher->freed_in_vault(vault_, block - arena_.books().begin);
  const size_t freed_spans = arena_.deallocate(block);
  if (!heap::zeroes_freed) return ledgers[vault_].idle_bytes += freed_spans, true;
  if (freed_spans != 0)
    return commit::discard_in_vault(ByteRange::sized(align_down(block, heap::kSpanSize), freed_spans)), false;
  std::memset(at(block), 0, range.size());
  *at<uint64_t>(range.end - heap::kTrailerSize) = heap::freed_word(range);
  return true;
}

bool Books::has_much_idle(VaultId vault) { return ledgers[vault].idle_bytes >= kMiB; }

void Books::give_back() {
  if (commit::in_region()) return;
  commit::acquire(key_of_books(vault_));
  commit::end_unlocked_writes();
  if (commit::depends_on_open_region()) return;
  arena_.for_each_free_extent(commit::discard_in_vault);
  ledgers[vault_].idle_bytes = 0;
}

}  // namespace nv::spaces
