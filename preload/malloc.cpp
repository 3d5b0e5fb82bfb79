// The malloc family, and the streams that could be given a buffer from it.
//
// What the C library allocates for itself stays volatile: it hands that between threads under locks of its
// own.
#include <cstdio>

#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "features/views/allocation.h"
#include "heap/heap.h"
#include "heap/names.h"
#include "next.h"
#include "process/process.h"
#include "runtime/runtime.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using preload::next;

// Where the function's own return address lies.
#define CALLER (static_cast<const Address*>(__builtin_dwarf_cfa()) - 1)

namespace {

// Where an allocation goes, unless that is to the C library.
struct Place {
  views::DomainId domain;
  bool persists;

  explicit operator bool() const { return domain != views::kNoDomain || persists; }
};

// The runtime's own calls into other libraries get volatile memory too.
[[gnu::always_inline]] inline Place place_for(const Address* caller) {
  return {views::routes_malloc ? views::route(caller) : views::kNoDomain,
          runtime::state.heap_persists && process::self.busy == 0 && !process::in_c_library(*caller)};
}

void* allocate(Place place, const heap::Request& request) {
  if (place.domain != views::kNoDomain) return views::allocate(place.domain, request);
  const process::RuntimeScope scope;
  void* block = heap::allocate(request);
  if (block == nullptr) errno = ENOMEM;
  return block;
}

void* allocate_aligned(Place place, size_t alignment, size_t size) {
  if (alignment > SIZE_MAX / 2 + 1) return errno = EINVAL, nullptr;
  return allocate(place, {size, std::bit_ceil(std::max<size_t>(alignment, 16))});
}

void* allocate_array(Place place, size_t count, size_t size) {
  size_t total = 0;
  return __builtin_mul_overflow(count, size, &total) ? (errno = ENOMEM, nullptr)
                                                     : allocate(place, {total, 16, true});
}

int allocate_into(Place place, void** result, size_t alignment, size_t size) {
  if (alignment < sizeof(void*) || !std::has_single_bit(alignment)) return EINVAL;
  void* block = allocate_aligned(place, alignment, size);
  if (block != nullptr) *result = block;
  return block != nullptr ? 0 : ENOMEM;
}

// Freeing a large block can release, which must not happen on a stack that lies in the heap.
void deallocate(void* block) {
  if (address_of(block) % heap::kSpanSize == 0) return process::in_runtime([&] { heap::deallocate(block); });
  const process::RuntimeScope scope;
  heap::deallocate(block);
}

// A std::mutex is freed without any call to destroy it, and the next lock at its address must not be ignored.
void deallocate_volatile(void* block) {
  if (commit::any_lock_ignored.load(std::memory_order_relaxed)) {
    commit::stop_ignoring(ByteRange::sized(address_of(block), next<"malloc_usable_size", size_t>(block)));
  }
  next<"free", void>(block);
}

void* reallocate(void* block, size_t size) {
  if (size == 0) return deallocate(block), nullptr;
  void* moved = block;
  process::in_runtime([&] {
    const auto [old_size, state, capacity] = heap::describe(block);
    if ((size < capacity / 2 && size < old_size) || !heap::resize_in_place(block, size, false)) {
      // Room to grow costs only addresses, and keeps growth in small steps from copying each time.
      const size_t room = size > old_size && size > heap::kLargestSmall && size < kTiB / 4 ? size / 2 : 0;
      moved = heap::move_block(block, std::min(old_size, size), {size, 16, false, state, room});
    }
    if (moved != nullptr && state == heap::BlockState::kNamed) return heap::replace_named(block, moved, size);
    if (moved != nullptr && moved != block) heap::deallocate(block);
  });
  if (moved == nullptr) errno = ENOMEM;
  return moved;
}

size_t usable_size(void* block) {
  const process::RuntimeScope scope;
  return heap::describe(block).size;
}

// A stream is shared under the C library's own lock, so with private pages it gets a buffer of its own
// instead. So it does for one in a space or pool, which is not always there.
int set_buffer(FILE* stream, char* buffer, int mode, size_t size) {
  const bool may_be_private = commit::planned_policy() == commit::Policy::kPrivate;
  const bool may_vanish = process::overlaps_segments(ByteRange::sized(address_of(buffer), 1));
  return next<"setvbuf">(stream, may_vanish || (may_be_private && heap::owns(buffer)) ? nullptr : buffer,
                         mode, size);
}

}  // namespace

// clang-format off
NV_INTERPOSE void* nv_malloc(size_t n) { const Place to = place_for(CALLER); return to ? allocate(to, {n}) : next<"malloc", void*>(n); }
NV_INTERPOSE void* nv_calloc(size_t count, size_t n) { const Place to = place_for(CALLER); return to ? allocate_array(to, count, n) : next<"calloc", void*>(count, n); }
NV_INTERPOSE void* nv_memalign(size_t a, size_t n) { const Place to = place_for(CALLER); return to ? allocate_aligned(to, a, n) : next<"memalign", void*>(a, n); }
NV_INTERPOSE void* nv_aligned_alloc(size_t a, size_t n) { const Place to = place_for(CALLER); return to ? allocate_aligned(to, a, n) : next<"aligned_alloc", void*>(a, n); }
NV_INTERPOSE void* nv_valloc(size_t n) { const Place to = place_for(CALLER); return to ? allocate_aligned(to, kPageSize, n) : next<"valloc", void*>(n); }
NV_INTERPOSE void* nv_pvalloc(size_t n) { const Place to = place_for(CALLER); return to ? allocate_aligned(to, kPageSize, std::max(n, align_up(n, kPageSize))) : next<"pvalloc", void*>(n); }
NV_INTERPOSE int nv_posix_memalign(void** p, size_t a, size_t n) { const Place to = place_for(CALLER); return to ? allocate_into(to, p, a, n) : next<"posix_memalign">(p, a, n); }
NV_INTERPOSE void nv_free(void* p) { views::owns(p) ? views::deallocate(p) : heap::owns(p) ? deallocate(p) : deallocate_volatile(p); }
NV_INTERPOSE size_t nv_malloc_usable_size(void* p) { return views::owns(p) ? views::usable_size(p) : heap::owns(p) ? usable_size(p) : next<"malloc_usable_size", size_t>(p); }

NV_INTERPOSE int nv_setvbuf(FILE* s, char* b, int mode, size_t n) { return set_buffer(s, b, mode, n); }
NV_INTERPOSE void nv_setbuffer(FILE* s, char* b, size_t n) { set_buffer(s, b, b != nullptr ? _IOFBF : _IONBF, n); }
NV_INTERPOSE void nv_setbuf(FILE* s, char* b) { set_buffer(s, b, b != nullptr ? _IOFBF : _IONBF, BUFSIZ); }
// clang-format on

NV_INTERPOSE void* nv_realloc(void* block, size_t size) {
  if (views::owns(block)) return views::reallocate(block, size);
  if (heap::owns(block)) return reallocate(block, size);
  const Place to = block == nullptr ? place_for(CALLER) : Place{views::kNoDomain, false};
  return to ? allocate(to, {size}) : next<"realloc", void*>(block, size);
}
