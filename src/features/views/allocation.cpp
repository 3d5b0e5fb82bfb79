#include "features/views/allocation.h"

#include "commit/commit.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "features/views/access.h"
#include "features/views/persistent.h"
#include "features/views/sites.h"
#include "features/views/tables.h"
#include "features/views/zone.h"
#include "heap/guards.h"
#include "heap/thread_cache.h"
#include "process/process.h"

namespace nv::views {

namespace {

// From this size, the kernel clears a block faster than we do.
constexpr size_t kLargestCleared = kMiB;
// Beyond this, a domain's free memory goes back to the system.
constexpr size_t kMostIdleBytes = 32 * kMiB;

// The cache holds blocks of the view's private domain, which its metadata counts as live.
struct HomeSource {
  static constexpr size_t kDepth = 15;
  static size_t capacity(size_t /*size_class*/) { return kDepth; }
  static size_t take(size_t size_class, std::span<Address> blocks);
  static void give(size_t size_class, std::span<const Address> blocks);
};

struct Route {
  DomainId home = kNoDomain;
  DomainId chosen = kNoDomain;  // By memdom_use().
  uint32_t chosen_generation = 0;
  Arena home_arena{ByteRange{}};
  heap::ThreadCache<HomeSource> cache;
};
NV_THREAD_STATE(Route, route, /*fork=*/os::kKept, /*resume=*/os::kKept);

commit::Key key_of_metadata(const Arena& arena) { return commit::key_of_object(at(arena.metadata().begin)); }
commit::Key key_of_root(const Arena& arena) { return commit::key_of_object(&arena.root()); }

// Changes to stored metadata are published at once, and whoever uses it next depends on that, as with names.
template <class Work>
void with_metadata(DomainId domain, Work work) {
  const auto locked_work = [&] {
    const Arena arena = arena_of(domain);
    const os::Locked locked(tables.domains[domain].metadata_lock);
    if (domain >= kFirstPersistent) commit::acquire(key_of_metadata(arena));
    work(arena);
    if (domain >= kFirstPersistent) commit::publish_early(key_of_metadata(arena));
  };
  domain < kFirstPersistent ? locked_work() : process::in_runtime(locked_work);
}

void clear(DomainId domain, Address block, size_t size) {
  if ((applied.held[domain] & kWrite) == 0) return;
  const ByteRange range = ByteRange::sized(block, size);
  if (domain >= kFirstPersistent || size < kLargestCleared || !discard(range))
    heap::clear_block(range, os::clear_pages);
}

// It is a name, which may wait for what fills the block. The making of the domain may not.
void set_root(DomainId domain, const Arena& arena, Arena::Root root) {
  if (domain < kFirstPersistent) return void(arena.root() = root);
  commit::publish_early(key_of_metadata(arena));
  commit::begin_naming();
  arena.root() = root;
  commit::publish_early(key_of_root(arena));
}

void forget_locks(DomainId domain, ByteRange block) {
  if (domain >= kFirstPersistent) return commit::drop_proxies(block);
  if (commit::any_lock_ignored.load(std::memory_order_relaxed)) commit::stop_ignoring(block);
}

// Its memory is never handed out again, so it goes on no list.
void free_retired(const Arena& arena, Address block) {
  heap::Span& span = arena.span(arena.span_at(block));
  --arena.header().live_blocks;
  if (span.kind != heap::Span::kLarge)
    return arena.flip_bit(arena.span_at(block),
                          heap::kClasses[span.size_class].index_at(block % heap::kSpanSize));
  discard(ByteRange::sized(block, arena.size_of(block)));
  span.kind = heap::Span::kUnmarked;
}

void free_in(DomainId domain, const Arena& arena, Address block) {
  if (retired_part(domain).contains(block)) return free_retired(arena, block);
  size_t& idle = tables.domains[domain].idle_bytes;
  if ((idle += arena.deallocate(block)) <= kMostIdleBytes || domain >= kFirstPersistent ||
      (applied.held[domain] & kWrite) == 0)
    return;
  arena.for_each_free_extent(discard);
  idle = 0;
}

// Many large blocks would tie up too much.
size_t HomeSource::take(size_t size_class, std::span<Address> blocks) {
  const size_t batch = std::clamp<size_t>(kPageSize / heap::kClasses[size_class].size, 1, kDepth / 2 + 1);
  const os::Locked locked(tables.domains[route.home].metadata_lock);
  return route.home_arena.allocate_small(size_class, blocks.first(batch));
}

void HomeSource::give(size_t /*size_class*/, std::span<const Address> blocks) {
  const os::Locked locked(tables.domains[route.home].metadata_lock);
  for (const Address block : blocks) free_in(route.home, route.home_arena, block);
}

[[noreturn]] void refuse_block(const void* block, DomainId domain) {
  os::fatal(os::Hex{address_of(block)}, " is not a live block of memory domain ", domain,
            ": was it freed twice?");
}

// A view never loses its privileges on its private domain.
bool put_in_cache(Address block) {
  const Arena& arena = route.home_arena;
  if (!arena.data().contains(block)) return false;
  const process::RuntimeScope scope;
  const size_t size_class = arena.class_of(block);
  if (size_class == heap::kNoClass || retired_part(route.home).contains(block) ||
      arena.metadata().begin + arena.root().offset == block)
    return false;
  if (route.cache.holds(size_class, block)) refuse_block(at(block), route.home);
  forget_locks(kMainDomain, ByteRange::sized(block, heap::kClasses[size_class].size));
  route.cache.give(size_class, block);
  return true;
}

void return_to_metadata(DomainId domain, Address block, bool scrub) {
  bool was_last = false;
  with_metadata(domain, [&](const Arena& arena) {
    const size_t size = arena.size_of(block);
    const bool may_be_cached = domain == route.home && size <= heap::kLargestSmall;
    if (size == 0 || (may_be_cached && route.cache.holds(heap::class_of(size), block)))
      refuse_block(at(block), domain);
    if (scrub || tables.domains[domain].kind == Domain::kExplicit) clear(domain, block, size);
    forget_locks(domain, ByteRange::sized(block, size));
    free_in(domain, arena, block);
    was_last = arena.is_empty() && tables.domains[domain].kind == Domain::kOrphaned;
  });
  if (was_last) process::in_runtime([&] { destroy_domain(domain); });
}

// Does the work in a scope, once the thread may allocate in the block's domain. Until then it touches the
// metadata, outside any scope, so that the denial is like any other.
template <class Work>
[[gnu::always_inline]] inline void with_privilege(const void* block, Work work) {
  for (;;) {
    const DomainId domain = domain_at(address_of(block));
    const bool is_hidden = domain != kNoDomain && hidden_part(domain).contains(address_of(block));
    {
      const process::RuntimeScope scope;
      if (domain == kNoDomain) refuse_block(block, domain);
      if ((applied.held[domain] & kAllocate) != 0 && !is_hidden) return work(domain);
      if (tables.domains[domain].kind == Domain::kLost) return;
    }
    static_cast<void>(
        *at<const volatile char>(is_hidden ? address_of(block) : arena_of(domain).metadata().begin));
  }
}

[[gnu::noinline]] void give_back(void* block, bool scrub) {
  with_privilege(block, [&](DomainId domain) { return_to_metadata(domain, address_of(block), scrub); });
}

void* fail_with(int error) {
  errno = error;
  return nullptr;
}

[[gnu::noinline]] void* allocate_from_metadata(DomainId domain, const heap::Request& request) {
  const process::RuntimeScope scope;
  if ((applied.held[domain] & kAllocate) == 0) return fail_with(EPERM);
  if (!is_within_reach(domain)) return fail_with(EXDEV);
  Arena::Block block;
  with_metadata(domain, [&](const Arena& arena) {
    block = arena.allocate(request.size, request.alignment);
    size_t& idle = tables.domains[domain].idle_bytes;
    if (!block.is_fresh) idle -= std::min(idle, block.size);
  });
  if (block.address == 0) return fail_with(ENOMEM);
  if (request.zeroed && !block.is_fresh) clear(domain, block.address, block.size);
  return at(block.address);
}

[[gnu::always_inline]] inline void* allocate_in(DomainId domain, const heap::Request& request) {
  const size_t size_class = heap::class_for(request.size, request.alignment);
  if (domain != route.home || size_class == heap::kNoClass) return allocate_from_metadata(domain, request);
  const process::RuntimeScope scope;
  void* block = at(route.cache.take(size_class));
  if (block == nullptr) return fail_with(ENOMEM);
  return request.zeroed ? std::memset(block, 0, request.size) : block;
}

DomainId domain_for_call(const Address* return_slot) {
  if (process::self.busy != 0) return kNoDomain;
  const Address site = site_of(return_slot);
  if (route.chosen != kNoDomain && tables.domains[route.chosen].generation == route.chosen_generation)
    return process::in_c_library(site) ? kNoDomain : route.chosen;
  return tables.allows_global ? kNoDomain : domain_for(site);
}

class DomainZone final : public heap::MallocZone {
 public:
  constexpr DomainZone() : MallocZone(kDomainZone) {}

 private:
  bool owns_other(Address address) const override { return domain_at(address) != kNoDomain; }

  Answer allocate(const heap::Request& request, const Address* return_slot) override {
    const DomainId domain = domain_for_call(return_slot);
    return domain != kNoDomain ? Answer{true, allocate_in(domain, request)} : Answer{};
  }

  void deallocate(void* block) override {
    if (!put_in_cache(address_of(block))) give_back(block, false);
  }

  size_t usable_size(const void* block) override {
    size_t size = 0;
    with_privilege(block, [&](DomainId domain) {
      const auto look = [&](const Arena& arena) { size = arena.size_of(address_of(block)); };
      domain < kFirstPersistent ? look(arena_of(domain)) : with_metadata(domain, look);
      if (size == 0) refuse_block(block, domain);
    });
    return size;
  }

  void* reallocate(void* block, size_t size) override {
    const size_t old_size = usable_size(block);
    if (size <= old_size && size >= old_size / 2) return block;
    const DomainId domain = domain_at(address_of(block));
    const size_t room = heap::room_to_grow(old_size, size);
    void* moved = room != 0 ? views::allocate(domain, {size + room}) : nullptr;
    if (moved == nullptr) moved = views::allocate(domain, {size});
    if (moved == nullptr) return nullptr;
    std::memcpy(moved, block, std::min(old_size, size));
    deallocate(block);
    return moved;
  }
};
NV_SHARED_STATE(DomainZone, domain_zone, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

heap::MallocZone& malloc_zone() { return domain_zone; }

void* allocate(DomainId domain, const heap::Request& request) { return allocate_in(domain, request); }

void* find_root(DomainId domain, size_t size) {
  const process::RuntimeScope scope;
  if ((applied.held[domain] & kAllocate) == 0) return fail_with(EPERM);
  void* found = nullptr;
  with_metadata(domain, [&](const Arena& arena) {
    if (domain >= kFirstPersistent) commit::acquire(key_of_root(arena));
    const Arena::Root& root = arena.root();
    if (root.offset == 0) {
      const Arena::Block block = arena.allocate(size, 16);
      if (block.address == 0) return void(errno = ENOMEM);
      if (!block.is_fresh) clear(domain, block.address, block.size);
      set_root(domain, arena, {block.address - arena.metadata().begin, size});
    }
    root.size == size ? void(found = at(arena.metadata().begin + root.offset)) : void(errno = EEXIST);
  });
  return found;
}

DomainId find_domain(const void* pointer) { return domain_at(address_of(pointer)); }

void scrub_and_deallocate(void* block) { give_back(block, true); }

bool is_live_block(const void* block) {
  bool is_live = false;
  with_metadata(domain_at(address_of(block)),
                [&](const Arena& arena) { is_live = arena.size_of(address_of(block)) != 0; });
  return is_live;
}

long check_privileges(long domain, Privileges needed) {
  if (!is_live_domain(domain)) return -EINVAL;
  return (applied.held[domain] & needed) != needed ? -EPERM : is_within_reach(domain) ? 0 : -EXDEV;
}

long use_domain(long domain) {
  if (const long result = domain == kMainDomain ? 0 : check_privileges(domain, kAllocate | kWrite);
      result != 0)
    return result;
  route.chosen = domain == kMainDomain ? kNoDomain : static_cast<DomainId>(domain);
  route.chosen_generation = tables.domains[domain].generation;
  choose_route();
  return 0;
}

void choose_route() {
  heap::current_zone = route.chosen != kNoDomain || !tables.allows_global ? &domain_zone : nullptr;
  route.home = tables.views[own_view].home;
  route.home_arena = route.home != kNoDomain ? arena_of(route.home) : Arena(ByteRange{});
}

void leave_route() {
  route.cache.flush();
  route.chosen = kNoDomain;
}

void forget_cached_blocks() {
  route.cache.forget();
  route.chosen = kNoDomain;
}

}  // namespace nv::views
