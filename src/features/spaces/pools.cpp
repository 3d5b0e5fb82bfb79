#include "features/spaces/pools.h"

#include "commit/regions/regions.h"
#include "commit/segments/segments.h"
#include "features/spaces/attachments.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/metadata.h"
#include "os/cpu.h"
#include "process/memory/address_space.h"

namespace nv::spaces {

constinit os::Lock pool_lock;
constinit Pool* pool_table = nullptr;
constinit SegmentId highest_pool = 0;

namespace {

// Held to create, open and destroy. It comes before `pool_lock`.
constinit os::Lock naming_lock;
constinit SegmentId last_created_pool = 0;
NV_PER_THREAD bool has_created = false;

PoolRecord* find_pool(std::string_view name) { return find_record<PoolRecord>({Kind::kPool, 0, name}); }

long open(SegmentId segment, std::string_view name) {
  Pool& pool = pool_table[segment];
  if (pool.exposure.first_opened == 0) *std::ranges::copy(name, &pool.name[0]).out = '\0';
  const os::Locked locked(pool_lock);
  if (pool.exposure.first_opened == 0) pool.exposure.first_opened = os::cycles();
  ++pool.opens;
  return segment;
}

}  // namespace

bool reserve_pools(store::Error& error) {
  const long memory = process::map_shared(0, align_up(kMaxPools * sizeof(Pool), kPageSize));
  if (os::failed(memory)) return error.set(memory, "cannot reserve memory for pools (see ulimit -v)");
  // The supervisor reads it for the statistics.
  process::spread_mappings();
  pool_table = at<Pool>(memory);
  return true;
}

void define_pool(const PoolRecord& record) {
  const auto segment = static_cast<SegmentId>(record.segment);
  Pool& pool = *std::construct_at(&pool_table[segment]);
  pool.size = record.size;
  commit::define_segment(segment, pool.extent(), pool.arena().metadata().size(), true);
  highest_pool = std::max(highest_pool, segment);
}

long create_pool(std::string_view name, size_t size) {
  if (size == 0 || size > kLargestPool) return -EINVAL;
  const os::Locked locked(naming_lock);
  if (find_pool(name) != nullptr) return -EEXIST;
  if (last_created_pool == 0) last_created_pool = highest_pool;
  for (SegmentId tries = 1; tries < kMaxPools; ++tries) {
    const PoolRecord record{last_created_pool = last_created_pool % (kMaxPools - 1) + 1, size};
    if (!commit::is_vacant(last_created_pool)) continue;
    if (!add_record({Kind::kPool, 0, name}, record)) break;
    define_pool(record);
    has_created = true;
    pool_table[last_created_pool].creator = process::self.thread->pid;
    return open(last_created_pool, name);
  }
  return -ENOMEM;
}

void close_unmade_pools() {
  for (SegmentId segment = 1; has_created && segment <= highest_pool; ++segment) {
    Pool& pool = pool_table[segment];
    if (pool.opens == 0 || pool.creator != process::self.thread->pid) continue;
    if (const PoolRecord* record = find_pool(&pool.name[0]); record != nullptr && record->segment == segment)
      continue;
    while (detach(pool) == 0) {
    }
    const os::Locked locked(pool_lock);
    pool.opens = 0;
  }
}

long open_pool(std::string_view name) {
  const os::Locked locked(naming_lock);
  const PoolRecord* record = find_pool(name);
  return record != nullptr ? open(static_cast<SegmentId>(record->segment), name) : -ENOENT;
}

const void* find_entry_of_pool(const void* handle) {
  const size_t segment = (address_of(handle) - address_of(pool_table)) / sizeof(Pool);
  const bool is_open = pool_table != nullptr && segment < kMaxPools && pool_table[segment].opens != 0;
  return is_open ? find_pool(&pool_table[segment].name[0]) : nullptr;
}

long close_pool(Pool& pool) {
  if (pool.opens == 1 && pool.address == 0 && Metadata::has_much_idle(pool.segment()) &&
      attach(pool, true) == 0) {
    Metadata(pool.segment(), pool.arena()).give_back();
    detach(pool);
  }
  const os::Locked locked(pool_lock);
  if (pool.opens == 0) return -EINVAL;
  if (pool.opens == 1 && pool.holders != 0) return -EBUSY;
  --pool.opens;
  return 0;
}

// If a crash could still bring the pool back, its extents stay until the next run.
long destroy_pool(std::string_view name) {
  if (commit::in_region()) return -EDEADLK;
  for (;;) {
    await_guests();
    const os::Locked locked(naming_lock);
    PoolRecord* record = find_pool(name);
    if (record == nullptr) return -ENOENT;
    const Pool& pool = pool_table[record->segment];
    if (const os::Locked pools(pool_lock); pool.opens != 0) return -EBUSY;
    if (const os::Locked pools(pool_lock); pool.guests != 0) continue;
    remove_entry(record);
    commit::end_unlocked_writes();
    if (!commit::depends_on_open_region()) commit::destroy_segment(pool.segment());
    return 0;
  }
}

}  // namespace nv::spaces
