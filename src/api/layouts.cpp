// What nvthreads_layouts.hpp needs of the library.
#include "api/entry.h"
#include "commit/commit.h"
#include "commit/source.h"
#include "heap/names.h"
#include "runtime/feature.h"

#pragma GCC visibility push(default)
extern "C" size_t nvlayout_read(const void* object, void* note, size_t size);
extern "C" int nvlayout_write(const void* object, const void* note, size_t size);
extern "C" bool nvlayout_allows_atomics();
#pragma GCC visibility pop

namespace {

const void* holder_of_note(const void* object) {
  for (nv::runtime::Feature* feature : nv::runtime::features()) {
    if (const void* holder = feature->holder_of_note(object)) return holder;
  }
  return object;
}

}  // namespace

size_t nvlayout_read(const void* object, void* note, size_t size) {
  return nv::api::with_store([&] {
    return nv::heap::read_note(holder_of_note(object), {static_cast<std::byte*>(note), size});
  });
}

int nvlayout_write(const void* object, const void* note, size_t size) {
  if (nv::commit::only_reads()) return nv::api::fail(EROFS, -1);
  if (nv::runtime::is_detached()) return nv::api::fail(EPERM, -1);
  return nv::api::status_of(nv::api::with_store([&] {
    return nv::heap::write_note(holder_of_note(object), {static_cast<const std::byte*>(note), size});
  }));
}

bool nvlayout_allows_atomics() {
  nv::runtime::start();
  return !nv::commit::planned_policy().has_private_views;
}
