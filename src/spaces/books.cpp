#include "spaces/books.h"

#include "commit/regions.h"
#include "commit/shadows.h"
#include "commit/vaults.h"
#include "os/futex.h"
#include "process/memory/address_space.h"

namespace nv::spaces {
namespace {

struct Ledger {
  os::Lock lock;
  std::atomic<size_t> idle_bytes;  // What this run has freed since it last gave back.
};

constinit Ledger* ledgers = nullptr;

commit::Key key_of_books(VaultId vault) { return commit::key_in_vault(vault, 0); }

}  // namespace

bool Books::reserve(store::Error& error) {
  const long memory = process::map_shared(0, store::kMaxVaults * sizeof(Ledger));
  ledgers = at<Ledger>(memory);
  return !os::failed(memory) ||
         error.set(memory, "cannot reserve memory for spaces and pools (see ulimit -v)");
}

Books::Books(VaultId vault, heap::Arena arena) : vault_(vault), arena_(arena) {
  ledgers[vault].lock.lock();
  commit::acquire(key_of_books(vault));
}

Books::~Books() {
  if (is_changed_) commit::publish_early(key_of_books(vault_));
  ledgers[vault_].lock.unlock();
}

heap::Arena::Block Books::allocate(size_t size) {
  note_change();
  return arena_.allocate(size, 16);
}

void Books::clear(const heap::Arena::Block& block) {
  if (block.is_fresh || block.address == 0) return;
  if (block.size <= heap::kLargestSmall) return void(std::memset(at(block.address), 0, block.size));
  commit::clear_in_vault(ByteRange::sized(block.address, block.size));
}

void Books::deallocate(Address block) {
  note_change();
  commit::drop_shadows(ByteRange::sized(block, arena_.size_of(block)));
  ledgers[vault_].idle_bytes += arena_.deallocate(block);
}

bool Books::has_much_idle(VaultId vault) { return ledgers[vault].idle_bytes >= kMiB; }

void Books::give_back() {
  if (commit::in_region()) return;
  commit::end_unlocked_writes();
  if (commit::depends_on_open_region()) return;
  arena_.for_each_free_extent(commit::discard_in_vault);
  ledgers[vault_].idle_bytes = 0;
}

}  // namespace nv::spaces
