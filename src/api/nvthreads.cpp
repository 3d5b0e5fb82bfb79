// The functions of nvthreads.h and nvrecovery.h.
#pragma GCC visibility push(default)
#include "nvthreads.h"
extern "C" bool isCrashed();
extern "C" void nvcheckpoint();
#pragma GCC visibility pop

#include "api/runtime.h"
#include "commit/ignored_locks.h"
#include "commit/regions.h"
#include "heap/heap.h"
#include "heap/names.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

constinit store::Error last_error;

template <class Result = void*>
Result fail(long error, Result result = {}) {
  errno = static_cast<int>(error < 0 ? -error : error);
  return result;
}

template <class Work>
auto with_store(Work work) {
  api::need_store();
  decltype(work()) result{};
  process::in_runtime([&] { result = work(); });
  return result;
}

int check_name(const char* name) {
  if (name == nullptr || name[0] == '\0') return EINVAL;
  return strnlen(name, NVTHREADS_NAME_MAX + 1) > NVTHREADS_NAME_MAX ? ENAMETOOLONG : 0;
}

// What lies beyond an object's size is always zero, so growing in place has nothing to clear.
void* resize(void* object, size_t size) {
  const auto [old_size, state] = heap::describe(object);
  void* resized = object;
  if (heap::is_same_fit(old_size, size)) {
    std::memset(static_cast<char*>(object) + size, 0, old_size - size);
  } else {
    resized = heap::move_block(object, old_size, {size, 16, true, state});
  }
  if (resized == nullptr) return fail(ENOMEM);
  if (state == heap::BlockState::kNamed) {
    heap::replace_named(object, resized, size);
  } else if (resized != object) {
    heap::deallocate(object);
  }
  return resized;
}

}  // namespace

int nvopen(const char* store) {
  if (store != nullptr && store[0] == '\0')
    return last_error.set(EINVAL, "the store's path is empty"), fail(EINVAL, -1);
  return api::open_store(store, last_error) ? 0 : fail(last_error.code, -1);
}

const char* nverror() { return last_error.message.c_str(); }

void* nvmalloc(size_t size, const char* name) {
  if (const int error = name == nullptr ? 0 : check_name(name); error != 0) return fail(error);
  if (api::is_detached()) return fail(EPERM);
  const heap::Named named = with_store([&] {
    return name != nullptr ? heap::find_or_create(name, size)
                           : heap::Named{heap::allocate({size, 16, true}), size};
  });
  if (named.object == nullptr) return fail(ENOMEM);
  return named.size == size ? named.object : fail(EEXIST);
}

void* nvrealloc(void* object, size_t size) {
  if (object == nullptr) return nvmalloc(size, nullptr);
  return api::is_detached() ? fail(EPERM) : with_store([&] { return resize(object, size); });
}

void nvfree(void* object) {
  if (object != nullptr) process::in_runtime([&] { heap::deallocate(object); });
}

void* nvrecover(void* dest, size_t size, const char* name) {
  if (const int error = check_name(name); error != 0) return fail(error);
  const heap::Named named = with_store([&] { return heap::find_named(name); });
  if (named.object == nullptr) return fail(ENOENT);
  if (dest != nullptr && named.size < size) return fail(EINVAL);
  if (dest != nullptr) std::memmove(dest, named.object, size);
  return named.object;
}

void* nvlookup(const char* name) { return nvrecover(nullptr, 0, name); }

bool nvcrashed() { return with_store(api::store_had_crashed); }

int nvsync() {
  const long result = api::is_detached() ? -EPERM : commit::sync_thread();
  return result == 0 ? 0 : fail(result, -1);
}

void nvbegin() { commit::begin_region(); }

void nvend() {
  if (!commit::end_region()) os::fatal("nvend() was called without a matching nvbegin()");
}

void nvignore(const void* lock) {
  const process::RuntimeScope scope;
  if (!commit::ignore_lock(lock)) os::fatal("nvignore() was given too many locks");
}

bool isCrashed() { return nvcrashed(); }

void nvcheckpoint() { nvsync(); }
