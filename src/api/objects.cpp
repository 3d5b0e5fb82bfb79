// The API's functions that allocate, name and find objects.
#include "api/entry.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "heap/malloc_zones.h"
#include "heap/names.h"
#include "heap/thread_heap.h"
#include "runtime/feature.h"
#include "runtime/fresh_start.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using api::fail;
using api::with_store;

namespace {

static_assert(NVTHREADS_NAME_MAX == heap::NameRecord::kLongest);

int check_name(const char* name) { return api::check_name(name, NVTHREADS_NAME_MAX); }

int check_own_name(const char* name) {
  if (const int error = check_name(name); error != 0) return error;
  return std::ranges::any_of(runtime::features(), [&](auto* feature) { return feature->reserves_name(name); })
             ? EINVAL
             : 0;
}

// Sets errno if there is none.
heap::Named find(const char* name) {
  if (const int error = check_name(name); error != 0) return fail<heap::Named>(error);
  const heap::Named named = with_store([&] {
    const heap::Named found = heap::find_named(name);
    return runtime::is_leftover(found) ? heap::Named{} : found;
  });
  return named.object != nullptr ? named : fail<heap::Named>(ENOENT);
}

heap::Named find(const char* name, unsigned version) {
  const heap::Named named = find(name);
  return named.object == nullptr || named.version == version ? named : fail<heap::Named>(EPROTO);
}

void fill_in(nvobject& description, const heap::Named& named) {
  description.address = named.object;
  description.size = named.size;
  description.version = named.version;
}

// Returns 0 or an errno value.
int check_change(const char* function) {
  runtime::start();
  return commit::refuses_change(function) ? EROFS : runtime::may_change_objects() ? 0 : EPERM;
}

void* resize(void* object, size_t size) {
  const heap::Block old = heap::describe(object);
  void* resized = heap::reallocate(object, old, heap::is_same_fit(old, size), {size, 16, true});
  return resized != nullptr ? resized : fail(ENOMEM);
}

}  // namespace

void* nvmalloc_versioned(size_t size, const char* name, unsigned version) {
  if (const int error = name == nullptr && version == 0 ? 0 : check_own_name(name); error != 0)
    return fail(error);
  heap::Named named = name != nullptr && nvreadonly() ? find(name) : heap::Named{};
  if (named.object == nullptr) {
    if (const int error = check_change("allocating persistent memory")) return fail(error);
    named = with_store([&] {
      if (name == nullptr) return heap::Named{heap::allocate({size, 16, true}), size};
      return heap::find_or_create(name, size, version, runtime::is_leftover);
    });
  }
  if (named.object == nullptr) return fail(ENOMEM);
  return named.version != version ? fail(EPROTO) : named.size != size ? fail(EEXIST) : named.object;
}

void* nvmalloc(size_t size, const char* name) { return nvmalloc_versioned(size, name, 0); }

void* nvrealloc(void* object, size_t size) {
  if (object == nullptr) return nvmalloc(size, nullptr);
  if (heap::zone_of(object) != nullptr) return fail(EINVAL);
  if (const int error = check_change("nvrealloc()")) return fail(error);
  return with_store([&] { return resize(object, size); });
}

void nvfree(void* object) {
  if (heap::MallocZone* zone = heap::zone_of(object)) return zone->deallocate(object);
  if (object == nullptr) return;
  if (os::Text reason; commit::only_reads())
    os::fatal("nvfree() is refused: ", commit::explain_read_only(reason));
  process::in_runtime([&] {
    heap::deallocate(object);
    heap::settle_loose_frees();
  });
}

void* nvrecover(void* dest, size_t size, const char* name) {
  const heap::Named named = find(name, 0);
  if (named.object == nullptr || dest == nullptr) return named.object;
  if (named.size < size) return fail(EINVAL);
  commit::substitute != nullptr ? commit::substitute->write(dest, named.object, size)
                                : void(std::memmove(dest, named.object, size));
  return named.object;
}

void* nvlookup_versioned(const char* name, unsigned version) { return find(name, version).object; }

void* nvlookup(const char* name) { return nvlookup_versioned(name, 0); }

int nvdescribe(const char* name, nvobject* object) {
  if (object == nullptr) return fail(EINVAL, -1);
  const heap::Named named = find(name);
  if (named.object == nullptr) return -1;
  fill_in(*object, named);
  std::memmove(object->name, name, std::strlen(name) + 1);
  return 0;
}

int nvlist(size_t* cursor, nvobject* object) {
  if (cursor == nullptr || object == nullptr) return fail(EINVAL, -1);
  const heap::Named named = with_store([&] {
    heap::Named next = heap::next_named(*cursor, object->name);
    while (runtime::is_leftover(next)) next = heap::next_named(*cursor, object->name);
    return next;
  });
  fill_in(*object, named);
  return named.object != nullptr ? 1 : 0;
}

int nvname(void* object, size_t size, const char* name, unsigned version) {
  if (const int error = check_change("nvname()")) return fail(error, -1);
  if (const int error =
          !heap::owns(object) || heap::zone_of(object) != nullptr ? EINVAL : check_own_name(name))
    return fail(error, -1);
  return api::status_of(with_store([&] {
    const heap::Block block = heap::describe(object);
    if (block.state != heap::BlockState::kAnonymous || size > block.size) return EINVAL;
    const void* holder = heap::find_or_name(name, {object, size, version}).object;
    return holder == object ? 0 : holder == nullptr ? ENOMEM : EEXIST;
  }));
}

int nvrename(const char* from, const char* to) {
  if (const int error = check_change("nvrename()")) return fail(error, -1);
  if (const int error = std::max(check_own_name(from), check_own_name(to))) return fail(error, -1);
  return api::status_of(with_store([&] { return heap::rename(from, to); }));
}
