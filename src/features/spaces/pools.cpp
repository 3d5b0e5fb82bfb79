#include "features/spaces/pools.h"

#include "commit/regions/regions.h"
#include "commit/segments/segments.h"
#include "commit/source.h"
#include "features/spaces/attachments.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/metadata.h"
#include "os/cpu.h"
#include "process/memory/address_space.h"

namespace nv::spaces {

NV_SHARED_STATE(Pools, pools, /*fork=*/&Pools::set_aside, /*resume=*/os::kKept);
NV_THREAD_STATE(OwnPools, own_pools, /*fork=*/&OwnPools::forget_holdings, /*resume=*/os::kKept);

namespace {

PoolRecord* find_pool(std::string_view name) { return find_record<PoolRecord>({Kind::kPool, 0, name}); }

long open(SegmentId segment, std::string_view name) {
  Pool& pool = pools.table[segment];
  if (pool.exposure.first_opened == 0) *std::ranges::copy(name, &pool.name[0]).out = '\0';
  const os::Locked locked(pools.lock);
  if (pool.exposure.first_opened == 0) pool.exposure.first_opened = os::cycles();
  ++pool.opens;
  return segment;
}

}  // namespace

void Pools::set_aside() {
  if (table != nullptr && !std::exchange(is_forked, true)) parents_highest = std::exchange(highest, 0);
}

void Pools::inherit() {
  is_forked = false;
  highest = parents_highest;
}

bool reserve_pools(store::Error& error) {
  const long memory = process::map_shared(0, align_up(kMaxPools * sizeof(Pool), kPageSize));
  if (os::failed(memory)) return error.set(memory, "cannot reserve memory for pools (see ulimit -v)");
  // The supervisor reads it for the statistics.
  process::spread_mappings();
  pools.table = at<Pool>(memory);
  return true;
}

void define_pool(const PoolRecord& record) {
  const auto segment = static_cast<SegmentId>(record.segment);
  Pool& pool = *std::construct_at(&pools.table[segment]);
  pool.size = record.size;
  commit::define_segment(segment, pool_kind(), pool.total_size(), pool.arena().metadata().size());
  pools.highest = std::max(pools.highest, segment);
}

long create_pool(std::string_view name, size_t size) {
  if (size == 0 || size > kLargestPool) return -EINVAL;
  const os::Locked locked(pools.naming_lock);
  if (find_pool(name) != nullptr) return -EEXIST;
  if (commit::refuses_change("creating a pool")) return -EROFS;
  if (pools.last_created == 0) pools.last_created = pools.highest;
  for (SegmentId tries = 1; tries < kMaxPools; ++tries) {
    pools.last_created = pools.last_created % (kMaxPools - 1) + 1;
    const PoolRecord record{pools.last_created, size};
    if (!commit::is_vacant(pools.last_created)) continue;
    if (!add_record({Kind::kPool, 0, name}, record)) break;
    define_pool(record);
    commit::begin_naming();
    commit::publish_early(pools.table[pools.last_created].key_of_making());
    own_pools.has_created = true;
    pools.table[pools.last_created].creator = process::self.thread->pid;
    return open(pools.last_created, name);
  }
  return -ENOMEM;
}

void close_unmade_pools() {
  for (SegmentId segment = 1; own_pools.has_created && segment <= pools.highest; ++segment) {
    Pool& pool = pools.table[segment];
    if (pool.opens == 0 || pool.creator != process::self.thread->pid) continue;
    if (const PoolRecord* record = find_pool(&pool.name[0]); record != nullptr && record->segment == segment)
      continue;
    while (detach(pool) == 0) {
    }
    const os::Locked locked(pools.lock);
    pool.opens = 0;
  }
}

long open_pool(std::string_view name) {
  const os::Locked locked(pools.naming_lock);
  const PoolRecord* record = find_pool(name);
  if (record == nullptr) return -ENOENT;
  if (!record->is_plausible()) refuse_entry(find_entry({Kind::kPool, 0, name}));
  const Pool& pool = pools.table[record->segment];
  if (commit::only_reads() && (pool.size != record->size || name != &pool.name[0])) {
    // The writer has destroyed the one that had this id.
    if (const os::Locked held(pools.lock); pool.opens != 0 || pool.guests != 0) return -EBUSY;
    define_pool(*record);
  }
  return open(pool.segment(), name);
}

bool is_gone(const Pool& pool) {
  if (!commit::only_reads()) return false;
  const PoolRecord* record = find_pool(&pool.name[0]);
  return record == nullptr || record->segment != pool.segment() || record->size != pool.size;
}

const void* find_entry_of_pool(const void* handle) {
  const size_t segment = (address_of(handle) - address_of(pools.table)) / sizeof(Pool);
  const bool is_open = pools.table != nullptr && segment < kMaxPools && pools.table[segment].opens != 0;
  return is_open ? find_pool(&pools.table[segment].name[0]) : nullptr;
}

long close_pool(Pool& pool) {
  if (pool.opens == 1 && pool.address == 0 && Metadata::has_much_idle(pool.segment()) &&
      attach(pool, true) == 0) {
    Metadata(pool.segment(), pool.arena()).give_back();
    detach(pool);
  }
  const os::Locked locked(pools.lock);
  if (pool.opens == 0) return -EINVAL;
  if (pool.opens == 1 && pool.holders != 0) return -EBUSY;
  --pool.opens;
  return 0;
}

// If a crash could still bring the pool back, its extents stay until the next run.
long destroy_pool(std::string_view name) {
  if (commit::refuses_change("destroying a pool")) return -EROFS;
  if (commit::in_region()) return -EDEADLK;
  for (;;) {
    await_guests();
    const os::Locked locked(pools.naming_lock);
    PoolRecord* record = find_pool(name);
    if (record == nullptr) return -ENOENT;
    const Pool& pool = pools.table[record->segment];
    if (const os::Locked held(pools.lock); pool.opens != 0) return -EBUSY;
    if (const os::Locked held(pools.lock); pool.guests != 0) continue;
    remove_entry(record);
    commit::end_unlocked_writes();
    if (!commit::depends_on_open_region()) commit::destroy_segment(pool.segment());
    return 0;
  }
}

}  // namespace nv::spaces
