#include "views/persistent.h"

#include "commit/regions.h"
#include "commit/shadows.h"
#include "heap/names.h"
#include "process/safepoint.h"
#include "views/access.h"
#include "views/allocation.h"
#include "views/lifetimes.h"
#include "views/views.h"

namespace nv::views {
namespace {

constexpr uint32_t kLayoutVersion = 1;

constinit os::Lock turn_lock;

long index_of_block(Address block) {
  const auto* found = std::ranges::find(persistent_blocks, block);
  return found != persistent_blocks.end() ? found - persistent_blocks.begin() : -ENOMEM;
}

// Every view must hear, since the addresses are open to all as long as they are ordinary heap.
void set_block(DomainId domain, Address block) {
  {
    const os::Locked locked(table_lock);
    persistent_blocks[domain - kFirstPersistent] = block;
    domain_table[domain].kind = block != 0 ? Domain::kExplicit : Domain::kFree;
    privilege_table[kMainView][domain] = block != 0 ? kOwnership : 0;
    for (size_t view = 0; view < used_views().size(); ++view) note_change(view);
  }
  commit::has_secrets = true;
  spread_changes();
}

long add(const heap::Named& named, std::string_view name) {
  if (named.size != kPersistentBlockSize || named.version != kLayoutVersion)
    os::fatal("the store ", commit::store_path(), " has a memory domain in an unknown format: ", name);
  if (const long known = index_of_block(address_of(named.object)); known >= 0)
    return kFirstPersistent + known;
  const long vacant = index_of_block(0);
  if (vacant < 0) os::fatal("the store ", commit::store_path(), " has too many memory domains");
  set_block(kFirstPersistent + vacant, address_of(named.object));
  return kFirstPersistent + vacant;
}

}  // namespace

// Its holder waits for other threads to follow, so they must do so between attempts.
PersistentTurn::PersistentTurn() {
  while (!turn_lock.try_lock()) {
    const process::Blocked blocked;
    os::sleep_for(200us);
  }
}

PersistentTurn::~PersistentTurn() { turn_lock.unlock(); }

void PersistentTurn::reset() { turn_lock.reset(); }

void adopt_stored_domains() {
  const PersistentTurn turn;
  char name[heap::NameRecord::kLongest + 1];
  heap::Named named;
  for (size_t cursor = 0; (named = heap::next_named(cursor, name)).object != nullptr;) {
    if (std::string_view(name).starts_with(kDomainPrefix)) add(named, name);
  }
}

// A region could be aborted, and the tables cannot follow that.
long open_persistent_domain(std::string_view name) {
  if (!is_manager()) return -EPERM;
  if (commit::in_region()) return -EDEADLK;
  const os::Text full = os::Text::of(kDomainPrefix, name);
  if (full.view().size() > heap::NameRecord::kLongest) return -ENAMETOOLONG;
  const PersistentTurn turn;
  heap::Named named = heap::find_named(full.view());
  if (named.object == nullptr) {
    if (any_view_is_sealed()) return -EBUSY;
    if (index_of_block(0) >= 0)
      named = heap::find_or_create(full.view(), kPersistentBlockSize, kLayoutVersion);
    if (named.object == nullptr) return -ENOMEM;
    // Nothing that other threads put into it may outlast its making.
    commit::publish_early(persistent_arena_in(address_of(named.object)).books().begin);
  }
  return add(named, full.view());
}

// A crash between the two steps leaves the domain empty.
long destroy_persistent_domain(DomainId domain) {
  if (commit::in_region()) return -EDEADLK;
  const PersistentTurn turn;
  if (const long result = withdraw_domain(domain); result != 0) return result;
  const Address block = persistent_blocks[domain - kFirstPersistent];
  {
    const Borrowed borrowed(domain);
    commit::end_unlocked_writes();
    commit::drop_shadows(arena_of(domain).used_data());
    commit::discard(ByteRange::sized(block, kPersistentBlockSize));
    commit::refresh();
  }
  set_block(domain, 0);
  heap::deallocate(at(block));
  return 0;
}

}  // namespace nv::views
