// The functions of petamem.h that concern spaces and their objects.
#pragma GCC visibility push(default)
#include "petamem.h"
#pragma GCC visibility pop

#include <dlfcn.h>

#include <climits>

#include "features/spaces/api/entry.h"
#include "features/spaces/objects.h"
#include "os/loading/loader.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using spaces::current_space;
using spaces::in_space;

namespace {

static_assert(PETAMEM_NAME_MAX == spaces::kLongestObjectName);

// No space has kMaxSegments.
store::SegmentId segment_of(int space) {
  return space >= 0 && spaces::segment_of_space(space) < spaces::kMaxSegments
             ? spaces::segment_of_space(space)
             : spaces::kMaxSegments;
}

int as_space(long segment) { return segment < 0 ? -1 : spaces::space_of_segment(segment); }

bool is_contained() { return spaces::use.tenants.any(&spaces::Tenant::confines_thread); }

template <class Work>
long visiting(int space, const char* name, Work work) {
  os::Text copy;
  if (const int error = spaces::copy_name(name, copy); error != 0) return api::fail(error, -1);
  return in_space([&]() -> long {
    if (segment_of(space) != current_space() && is_contained()) return -EPERM;
    const spaces::Visit visit(segment_of(space));
    return visit.error() != 0 ? visit.error() : work(copy.view());
  });
}

}  // namespace

int petamem_main_init() {
  return as_space(spaces::with_spaces([] { return is_contained() ? -EPERM : spaces::enter_main_space(); }));
}

int petamem_main_finalize() {
  if (petamem_persist() != 0) return -1;
  if (is_contained()) return api::fail(EPERM, -1);
  process::in_runtime([] { spaces::switch_to(0); });
  return 0;
}

int petamem_create() { return as_space(in_space(spaces::create_space)); }

int petamem_kill(int space) {
  return static_cast<int>(in_space([&]() -> long {
    const store::SegmentId segment = segment_of(space);
    if (is_contained() || spaces::use.tenants.any(&spaces::Tenant::forbids_killing, segment)) return -EPERM;
    if (const long result = spaces::unlist_space(segment); result != 0) return result;
    spaces::use.tenants.notify(&spaces::Tenant::leave, segment);
    spaces::destroy_space(segment);
    return 0;
  }));
}

int petamem_grant(int space, const char* executable) {
  char path[PATH_MAX];
  if (executable == nullptr) return api::fail(EINVAL, -1);
  if (realpath(executable, &path[0]) == nullptr) return -1;
  return static_cast<int>(
      in_space([&] { return is_contained() ? -EPERM : spaces::grant(segment_of(space), &path[0]); }));
}

int petamem_get_id() { return as_space(in_space(current_space)); }

int petamem_switch_ams(int from, int to) {
  const long result = in_space([&]() -> long {
    if (segment_of(from) != current_space()) return -EINVAL;
    return from != to && is_contained() ? -EPERM : spaces::enter_space(segment_of(to));
  });
  return result < 0 ? -1 : 0;
}

void* petamem_malloc(const char* name, int space, size_t size) {
  return spaces::as_pointer(visiting(space, name, [&](std::string_view copy) {
    return spaces::find_or_allocate(copy, size, spaces::own_arena());
  }));
}

int petamem_free(const char* name, void* object) {
  if (name == nullptr && object == nullptr) return 0;
  const int space = petamem_get_id();
  return space < 0 ? -1 : static_cast<int>(visiting(space, name, [&](std::string_view copy) {
    return spaces::free_object(copy, address_of(object), spaces::own_arena());
  }));
}

int petamem_persist() {
  if (petamem_get_id() < 0) return -1;
  process::in_runtime(spaces::give_back_free_memory);
  return nvsync();
}

bool petamem_crashed() { return nvcrashed(); }

int petamem_recover(int** ids) {
  os::ScopedArray<int> found;
  if (spaces::with_spaces([] { return is_contained() ? -EPERM : spaces::enter_last_space(); }) < 0) return -1;
  process::in_runtime([&] { spaces::list_spaces(found); });
  if (ids == nullptr) return static_cast<int>(found.size());
  auto* block = static_cast<int*>(reinterpret_cast<decltype(&malloc)>(
      os::find_symbol(RTLD_DEFAULT, "malloc"))(found.size() * sizeof(int)));
  if (block == nullptr) return -1;
  std::ranges::copy(found, block);
  *ids = block;
  return static_cast<int>(found.size());
}

int petamem_recover_var(const char* name, int space, size_t size, void** object) {
  if (name == nullptr || object == nullptr) return api::fail(EINVAL, -1);
  const long found =
      visiting(space, name, [&](std::string_view copy) { return spaces::find_object(copy, size); });
  if (found >= 0) *object = at(found);
  return found < 0 ? -1 : 0;
}
