#include "features/views/allocation.h"

#include "commit/commit.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "features/views/access.h"
#include "features/views/lifetimes.h"
#include "features/views/persistent.h"
#include "features/views/sites.h"
#include "features/views/zone.h"
#include "process/process.h"

namespace nv::views {

NV_PER_THREAD bool routes_malloc = false;

namespace {

// From this size, the kernel clears a block faster than we do.
constexpr size_t kLargestCleared = kMiB;
// Beyond this, a domain's free memory goes back to the system.
constexpr size_t kMostIdleBytes = 32 * kMiB;

// Free blocks of the view's private domain, which the metadata count as live.
struct Shelf {
  static constexpr size_t kSize = 15;
  size_t count;
  std::array<Address, kSize> blocks;

  bool holds(Address block) const {
    return std::find(blocks.begin(), blocks.begin() + count, block) != blocks.begin() + count;
  }
};

NV_PER_THREAD std::array<Shelf, heap::kClassCount> shelves{};
NV_PER_THREAD DomainId shelved_domain = kNoDomain;
NV_PER_THREAD Arena shelved_arena{{}};
NV_PER_THREAD DomainId chosen_domain = kNoDomain;
NV_PER_THREAD uint32_t chosen_generation = 0;

// Changes to stored metadata is published at once, and whoever uses them next depends on that, as with names.
template <class Work>
void with_metadata(DomainId domain, Work work) {
  const auto locked_work = [&] {
    const Arena arena = arena_of(domain);
    const os::Locked locked(domain_table[domain].metadata_lock);
    if (domain >= kFirstPersistent) commit::acquire(commit::key_of_object(at(arena.metadata().begin)));
    work(arena);
    if (domain >= kFirstPersistent) commit::publish_early(commit::key_of_object(at(arena.metadata().begin)));
  };
  domain < kFirstPersistent ? locked_work() : process::in_runtime(locked_work);
}

void clear(DomainId domain, Address block, size_t size) {
  if ((held[domain] & kWrite) == 0) return;
  if (size <= heap::kLargestSmall) return void(std::memset(at(block), 0, size));
  const ByteRange range = ByteRange::sized(block, size);
  if (domain >= kFirstPersistent || size < kLargestCleared || !discard(range)) os::clear_pages(range);
}

void forget_locks(DomainId domain, ByteRange block) {
  if (domain >= kFirstPersistent) return commit::drop_proxies(block);
  if (commit::any_lock_ignored.load(std::memory_order_relaxed)) commit::stop_ignoring(block);
}

void free_in(DomainId domain, const Arena& arena, Address block) {
  if (retired_part(domain).contains(block)) {
    if (const size_t size = arena.size_of(block); size > heap::kLargestSmall)
      discard(ByteRange::sized(block, size));
    return arena.forget_retired(block);
  }
  size_t& idle = domain_table[domain].idle_bytes;
  if ((idle += arena.deallocate(block)) <= kMostIdleBytes || domain >= kFirstPersistent ||
      (held[domain] & kWrite) == 0)
    return;
  arena.for_each_free_extent(discard);
  idle = 0;
}

// Large blocks would tie up too much. The lowest goes on top, to be used first.
[[gnu::noinline]] bool restock(size_t size_class) {
  Shelf& shelf = shelves[size_class];
  const size_t batch =
      std::clamp<size_t>(kPageSize / heap::kClasses[size_class].size, 1, Shelf::kSize / 2 + 1);
  with_metadata(shelved_domain, [&](const Arena& arena) {
    while (shelf.count < batch && (shelf.blocks[shelf.count] = arena.allocate_small(size_class).address) != 0)
      ++shelf.count;
  });
  std::reverse(shelf.blocks.begin(), shelf.blocks.begin() + shelf.count);
  return shelf.count != 0;
}

[[gnu::noinline]] void shorten(Shelf& shelf, size_t count) {
  if (shelf.count <= count) return;
  with_metadata(shelved_domain, [&](const Arena& arena) {
    while (shelf.count > count) free_in(shelved_domain, arena, shelf.blocks[--shelf.count]);
  });
}

[[noreturn]] void refuse_block(const void* block, DomainId domain) {
  os::fatal(os::Hex{address_of(block)}, " is not a live block of memory domain ", domain,
            ": was it freed twice?");
}

// A view never loses its privileges on its private domain.
bool put_on_shelf(Address block) {
  if (!shelved_arena.data().contains(block)) return false;
  const process::RuntimeScope scope;
  const size_t size_class = shelved_arena.class_of(block);
  if (retired_part(shelved_domain).contains(block)) return false;
  if (size_class == Arena::kNoClass || shelved_arena.metadata().begin + shelved_arena.root().offset == block)
    return false;
  Shelf& shelf = shelves[size_class];
  if (shelf.holds(block)) refuse_block(at(block), shelved_domain);
  forget_locks(kMainDomain, ByteRange::sized(block, heap::kClasses[size_class].size));
  if (shelf.count == Shelf::kSize) shorten(shelf, Shelf::kSize / 2);
  shelf.blocks[shelf.count++] = block;
  return true;
}

void return_to_metadata(DomainId domain, Address block, bool scrub) {
  bool was_last = false;
  with_metadata(domain, [&](const Arena& arena) {
    const size_t size = arena.size_of(block);
    const bool may_be_shelved = domain == shelved_domain && size <= heap::kLargestSmall;
    if (size == 0 || (may_be_shelved && shelves[heap::class_of(size)].holds(block)))
      refuse_block(at(block), domain);
    if (scrub || domain_table[domain].kind == Domain::kExplicit) clear(domain, block, size);
    forget_locks(domain, ByteRange::sized(block, size));
    free_in(domain, arena, block);
    was_last = arena.is_empty() && domain_table[domain].kind == Domain::kOrphaned;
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
      if ((held[domain] & kAllocate) != 0 && !is_hidden) return work(domain);
      if (domain_table[domain].kind == Domain::kLost) return;
    }
    static_cast<void>(
        *at<const volatile char>(is_hidden ? address_of(block) : arena_of(domain).metadata().begin));
  }
}

[[gnu::noinline]] void give_back(void* block, bool scrub) {
  with_privilege(block, [&](DomainId domain) { return_to_metadata(domain, address_of(block), scrub); });
}

[[gnu::noinline]] void* allocate_from_metadata(DomainId domain, const heap::Request& request) {
  const process::RuntimeScope scope;
  if ((held[domain] & kAllocate) == 0) return errno = EPERM, nullptr;
  if (!is_within_reach(domain)) return errno = EXDEV, nullptr;
  Arena::Block block;
  with_metadata(domain, [&](const Arena& arena) {
    block = arena.allocate(request.size, request.alignment);
    size_t& idle = domain_table[domain].idle_bytes;
    if (!block.is_fresh) idle -= std::min(idle, block.size);
  });
  if (block.address == 0) return errno = ENOMEM, nullptr;
  if (request.zeroed && !block.is_fresh) clear(domain, block.address, block.size);
  return at(block.address);
}

}  // namespace

DomainId route(const Address* return_slot) {
  if (process::self.busy != 0) return kNoDomain;
  const Address site = site_of(return_slot);
  if (chosen_domain != kNoDomain && domain_table[chosen_domain].generation == chosen_generation)
    return process::in_c_library(site) ? kNoDomain : chosen_domain;
  return allows_global ? kNoDomain : domain_for(site);
}

void* allocate(DomainId domain, const heap::Request& request) {
  const size_t size_class = heap::class_for(request.size, request.alignment);
  if (domain != shelved_domain || size_class == Arena::kNoClass)
    return allocate_from_metadata(domain, request);
  const process::RuntimeScope scope;
  Shelf& shelf = shelves[size_class];
  if (shelf.count == 0 && !restock(size_class)) return errno = ENOMEM, nullptr;
  void* block = at(shelf.blocks[--shelf.count]);
  return request.zeroed ? std::memset(block, 0, request.size) : block;
}

void* find_root(DomainId domain, size_t size) {
  const process::RuntimeScope scope;
  if ((held[domain] & kAllocate) == 0) return errno = EPERM, nullptr;
  void* found = nullptr;
  with_metadata(domain, [&](const Arena& arena) {
    Arena::Root& root = arena.root();
    if (root.offset == 0) {
      const Arena::Block block = arena.allocate(size, 16);
      if (block.address == 0) return void(errno = ENOMEM);
      if (!block.is_fresh) clear(domain, block.address, block.size);
      root = {block.address - arena.metadata().begin, size};
    }
    root.size == size ? void(found = at(arena.metadata().begin + root.offset)) : void(errno = EEXIST);
  });
  return found;
}

DomainId find_domain(const void* pointer) { return domain_at(address_of(pointer)); }

void deallocate(void* block, bool scrub) {
  if (scrub || !put_on_shelf(address_of(block))) give_back(block, scrub);
}

size_t usable_size(const void* block) {
  size_t size = 0;
  with_privilege(block, [&](DomainId domain) {
    const auto look = [&](const Arena& arena) { size = arena.size_of(address_of(block)); };
    domain < kFirstPersistent ? look(arena_of(domain)) : with_metadata(domain, look);
    if (size == 0) refuse_block(block, domain);
  });
  return size;
}

bool is_live_block(const void* block) {
  bool is_live = false;
  with_metadata(find_domain(block),
                [&](const Arena& arena) { is_live = arena.size_of(address_of(block)) != 0; });
  return is_live;
}

void* reallocate(void* block, size_t size) {
  if (size == 0) return deallocate(block), nullptr;
  const size_t old_size = usable_size(block);
  if (size <= old_size && size >= old_size / 2) return block;
  const DomainId domain = find_domain(block);
  // Room to grow costs only addresses.
  const bool grows_large = size > old_size && size > heap::kLargestSmall && size < kTiB;
  void* moved = grows_large ? allocate(domain, {size + size / 2}) : nullptr;
  if (moved == nullptr) moved = allocate(domain, {size});
  if (moved == nullptr) return nullptr;
  std::memcpy(moved, block, std::min(old_size, size));
  deallocate(block);
  return moved;
}

long check_privileges(long domain, Privileges needed) {
  if (!is_live_domain(domain)) return -EINVAL;
  return (held[domain] & needed) != needed ? -EPERM : is_within_reach(domain) ? 0 : -EXDEV;
}

long use_domain(long domain) {
  if (const long result = domain == kMainDomain ? 0 : check_privileges(domain, kAllocate | kWrite);
      result != 0)
    return result;
  chosen_domain = domain == kMainDomain ? kNoDomain : static_cast<DomainId>(domain);
  chosen_generation = domain_table[domain].generation;
  choose_route();
  return 0;
}

void choose_route() {
  routes_malloc = chosen_domain != kNoDomain || !allows_global;
  shelved_domain = view_table[own_view].home;
  shelved_arena = shelved_domain != kNoDomain ? arena_of(shelved_domain) : Arena({});
}

void leave_route() {
  for (Shelf& shelf : shelves) shorten(shelf, 0);
  chosen_domain = kNoDomain;
}

void forget_cached_blocks() {
  for (Shelf& shelf : shelves) shelf.count = 0;
  chosen_domain = kNoDomain;
}

}  // namespace nv::views
