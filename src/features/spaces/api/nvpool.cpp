// The functions of nvpool.h.
#define NVPOOL_HPP
#pragma GCC visibility push(default)
#include "nvpool.h"
#pragma GCC visibility pop

#include "features/spaces/api/entry.h"
#include "features/spaces/attachments.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using spaces::ObjectId;
using spaces::Pool;
using spaces::pools;

const uintptr_t* const nvpool_places = reinterpret_cast<const uintptr_t*>(&spaces::pools.places);

namespace {

// What nvpool_pointer() has compiled in.
static_assert(spaces::kVoidZone.begin == 0x3d8000000000 && ObjectId::kPoolShift == 48 &&
              ObjectId::kGenerationShift == 64 - 30 && ObjectId::kUnit == 1 << (30 - 26) &&
              sizeof(spaces::ObjectHeader) == 16);
static_assert(NVPOOL_NAME_MAX == Pool::kLongestName);

template <class Work>
long with_name(const char* name, Work work) {
  if (const int error = api::check_name(name, NVPOOL_NAME_MAX); error != 0) return api::fail(error, -1);
  const os::Text copy = os::Text::of(name);
  return spaces::with_spaces([&] { return work(copy.view()); });
}

nvpool* as_handle(long segment) {
  return segment < 0 ? nullptr : reinterpret_cast<nvpool*>(&pools.table[segment]);
}

template <class Work>
int with_pool(const nvpool* handle, Work work) {
  return static_cast<int>(spaces::with_spaces([&]() -> long {
    const size_t offset = address_of(handle) - address_of(pools.table);
    const size_t segment = offset / sizeof(Pool);
    return offset % sizeof(Pool) == 0 && segment < spaces::kMaxPools && pools.table[segment].opens != 0
               ? work(pools.table[segment])
               : -EINVAL;
  }));
}

}  // namespace

nvpool* nvpool_create(const char* name, size_t size) {
  return as_handle(with_name(name, [&](std::string_view copy) { return spaces::create_pool(copy, size); }));
}

nvpool* nvpool_open(const char* name) { return as_handle(with_name(name, spaces::open_pool)); }

int nvpool_close(nvpool* pool) { return with_pool(pool, spaces::close_pool); }

int nvpool_destroy(const char* name) { return static_cast<int>(with_name(name, spaces::destroy_pool)); }

int nvpool_attach(nvpool* pool, int mode) {
  if (mode != NVPOOL_READ_ONLY && mode != NVPOOL_READ_WRITE) return api::fail(EINVAL, -1);
  return with_pool(pool, [&](Pool& open) { return spaces::attach(open, mode == NVPOOL_READ_WRITE); });
}

int nvpool_detach(nvpool* pool) { return with_pool(pool, spaces::detach); }

nvpool_id nvpool_alloc(nvpool* pool, size_t size) {
  ObjectId object;
  return with_pool(pool, [&](Pool& open) { return spaces::allocate_in_pool(open, size, object); }) == 0
             ? object.bits
             : NVPOOL_NULL;
}

nvpool_id nvpool_root(nvpool* pool, size_t size) {
  ObjectId object;
  return with_pool(pool, [&](Pool& open) { return spaces::find_pool_root(open, size, object); }) == 0
             ? object.bits
             : NVPOOL_NULL;
}

int nvpool_free(nvpool_id object) {
  if (object == NVPOOL_NULL) return 0;
  return nvpool_of(object) == nullptr
             ? -1
             : static_cast<int>(spaces::with_spaces([&] { return spaces::free_in_pool({object}); }));
}

nvpool* nvpool_of(nvpool_id object) {
  const long segment = ObjectId{object}.pool();
  return as_handle(spaces::with_spaces([&] { return pools.table[segment].opens != 0 ? segment : -EINVAL; }));
}

nvpool_id nvpool_id_of(const void* object) {
  ObjectId found;
  return spaces::with_spaces([&] { return spaces::identify(address_of(object), found); }) == 0 ? found.bits
                                                                                               : NVPOOL_NULL;
}

int nvpool_exposure(nvpool* pool, struct nvpool_exposure* exposure) {
  if (exposure == nullptr) return api::fail(EINVAL, -1);
  spaces::ExposureReport report{};
  bool has_key = false;
  const int result = with_pool(pool, [&](const Pool& open) {
    const os::Locked locked(spaces::pools.lock);
    report = spaces::report_exposure(open);
    has_key = open.has_key;
    return 0;
  });
  if (result == 0)
    *exposure = {report.attached, report.share,        report.longest,  report.windows,
                 report.overruns, report.entropy_bits, has_key ? 1 : 0, {}};
  return result;
}

int nvpool_bound(nvpool* pool, double seconds) {
  if (!(seconds >= 0 && seconds <= 1e9)) return api::fail(EINVAL, -1);
  const auto bound = std::chrono::ceil<Duration>(std::chrono::duration<double>(seconds));
  return with_pool(pool, [&](Pool& open) {
    spaces::set_bound(open, bound);
    return 0;
  });
}

int nvpool_safepoint(nvpool* pool) { return with_pool(pool, spaces::reach_safepoint); }
