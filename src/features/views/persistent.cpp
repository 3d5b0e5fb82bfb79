#include "features/views/persistent.h"

#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segments.h"
#include "features/views/access.h"
#include "features/views/allocation.h"
#include "features/views/tables.h"
#include "features/views/views.h"
#include "heap/names.h"
#include "process/safepoint.h"

namespace nv::views {

NV_SHARED_STATE(DomainHost*, domain_host, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(PersistentLock, persistent_lock, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

constexpr uint32_t kLayoutVersion = 1;

long index_of_block(Block block) {
  const auto* found = std::ranges::find(tables.persistent_blocks, block);
  return found != tables.persistent_blocks.end() ? found - tables.persistent_blocks.begin() : -ENOMEM;
}

// Every view must hear, since the addresses are open to all as long as they are ordinary heap.
void set_block(DomainId domain, Block block) {
  {
    const os::Locked locked(tables.lock);
    tables.persistent_blocks[domain - kFirstPersistent] = block;
    tables.domains[domain].kind = block.address != 0 ? Domain::kExplicit : Domain::kFree;
    tables.privileges[kMainView][domain] = block.address != 0 ? kOwnership : 0;
    for (size_t view = 0; view < used_views().size(); ++view) note_change(view);
  }
  commit::restriction_flags.has_secrets = true;
  malloc_zone().has_other_blocks = true;
  spread_changes();
}

long add(Block block) {
  if (const long known = index_of_block(block); known >= 0) return kFirstPersistent + known;
  const long vacant = index_of_block({});
  if (vacant < 0) os::fatal("the store ", commit::store_path(), " has too many memory domains");
  set_block(kFirstPersistent + vacant, block);
  return kFirstPersistent + vacant;
}

long add(const heap::Named& named, std::string_view name) {
  if (named.size != heap::kNestedBlockSize || named.version != kLayoutVersion)
    os::fatal("the store ", commit::store_path(), " has a memory domain in an unknown format: ", name);
  return add({address_of(named.object)});
}

// Nothing that is put into it may outlast its making: without its name, the block would be open to every
// view.
void publish_making(Address block) {
  commit::begin_naming();
  commit::publish_early(commit::key_of_object(at(heap::nested_arena(block).metadata().begin)));
}

}  // namespace

// Its holder waits for other threads to follow, so they must do so between attempts.
void PersistentLock::lock() {
  while (!lock_.try_lock()) {
    const process::Blocked blocked;
    os::sleep_for(200us);
  }
}

void adopt_stored_domains() {
  const os::Locked locked(persistent_lock);
  heap::for_each_named(heap::Names::kOrdinary, [](std::string_view name, const heap::Named& named) {
    if (name.starts_with(kDomainPrefix)) add(named, name);
  });
}

// A region could be aborted, and the tables cannot follow that.
long open_persistent_domain(std::string_view name) {
  if (!is_manager()) return -EPERM;
  if (commit::in_region()) return -EDEADLK;
  const os::Text full = os::Text::of(kDomainPrefix, name);
  if (full.view().size() > heap::NameRecord::kLongest) return -ENAMETOOLONG;
  const os::Locked locked(persistent_lock);
  heap::Named named = heap::find_named(full.view());
  if (named.object == nullptr) {
    if (any_view_is_sealed()) return -EBUSY;
    if (index_of_block({}) >= 0)
      named = heap::find_or_create(full.view(), heap::kNestedBlockSize, kLayoutVersion);
    if (named.object == nullptr) return -ENOMEM;
    publish_making(address_of(named.object));
  }
  return add(named, full.view());
}

// A crash between the two steps leaves the domain empty.
long destroy_persistent_domain(DomainId domain) {
  if (commit::in_region()) return -EDEADLK;
  const os::Locked locked(persistent_lock);
  if (!is_within_reach(domain)) return -EXDEV;
  if (const long result = withdraw_domain(domain); result != 0) return result;
  const auto [block, segment] = tables.persistent_blocks[domain - kFirstPersistent];
  if (segment != 0) domain_host->emptying(block);
  {
    const Borrowed borrowed(domain);
    commit::end_unlocked_writes();
    commit::drop_proxies(arena_of(domain).used_data());
    commit::discard(ByteRange::sized(block, heap::kNestedBlockSize));
    commit::refresh();
  }
  set_block(domain, {});
  segment != 0 ? domain_host->deallocate(block) : heap::deallocate(at(block));
  return 0;
}

void adopt_domain_in(store::SegmentId segment, Address block) {
  const os::Locked locked(persistent_lock);
  add({block, segment});
}

long create_hosted_domain() {
  if (!is_manager()) return -EPERM;
  if (commit::in_region()) return -EDEADLK;
  const os::Locked locked(persistent_lock);
  const long block = index_of_block({}) >= 0 ? domain_host->allocate() : -ENOMEM;
  if (block < 0) return block;
  publish_making(block);
  return add({static_cast<Address>(block), current_segment()});
}

void forget_segment(store::SegmentId segment) {
  for (size_t view = 0; view < used_views().size(); ++view) {
    if (segment_of_view(view) == segment) kill_view(view);
  }
  const os::Locked locked(persistent_lock);
  for (DomainId domain = kFirstPersistent; domain < kMaxDomains; ++domain) {
    if (segment_of_domain(domain) == segment && withdraw_domain(domain) == 0) set_block(domain, {});
  }
}

bool has_views_or_domains_in(store::SegmentId segment) {
  return std::ranges::count(tables.persistent_blocks, segment, &Block::segment) != 0 ||
         std::ranges::any_of(used_views(), [&](const View& view) {
           return view.state == View::kOpen && view.segment == segment;
         });
}

store::SegmentId segment_of_domain(long domain) {
  return domain >= kFirstPersistent && domain < kMaxDomains
             ? tables.persistent_blocks[domain - kFirstPersistent].segment
             : 0;
}

store::SegmentId segment_of_view(long view) {
  return view >= 0 && view < kMaxViews && tables.views[view].state != View::kFree ? tables.views[view].segment
                                                                                  : 0;
}

void bind_view(ViewId view, store::SegmentId segment) { tables.views[view].segment = segment; }

bool is_within_reach(long domain) {
  return segment_of_domain(domain) == 0 || segment_of_domain(domain) == current_segment();
}

}  // namespace nv::views
