// The malloc family, and the streams that could be given a buffer from it.
//
// What the C library allocates for itself stays volatile: it hands that between threads under locks of its
// own.
#include <cstdio>

#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "heap/malloc_zones.h"
#include "heap/names.h"
#include "next.h"
#include "process/process.h"
#include "runtime/runtime.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global
using preload::next;
using Answer = heap::MallocZone::Answer;

// Where the function's own return address lies.
#define CALLER (static_cast<const Address*>(__builtin_dwarf_cfa()) - 1)

namespace {

void* allocate_in_heap(const heap::Request& request) {
  const process::RuntimeScope scope;
  void* block = heap::allocate(request);
  if (block == nullptr) errno = ENOMEM;
  return block;
}

// The runtime's own calls into other libraries get volatile memory too.
[[gnu::always_inline]] inline bool persists(const Address* caller) {
  return runtime::state.heap_persists && process::self.busy == 0 && !process::in_c_library(*caller);
}

// Offers the call to the thread's zone, and then to the heap.
[[gnu::always_inline]] inline Answer serve(const Address* caller, size_t size, size_t alignment = 16,
                                           bool zeroed = false) {
  if (heap::current_zone != nullptr) {
    const Answer answer = heap::current_zone->allocate({size, alignment, zeroed}, caller);
    if (answer.is_served) return answer;
  }
  return persists(caller) ? Answer{true, allocate_in_heap({size, alignment, zeroed})} : Answer{};
}

// These two leave arguments that are not valid to the C library, which refuses them.
Answer serve_aligned(const Address* caller, size_t alignment, size_t size) {
  if (alignment > SIZE_MAX / 2 + 1) return {};
  return serve(caller, size, std::bit_ceil(std::max<size_t>(alignment, 16)));
}

[[gnu::always_inline]] inline Answer serve_array(const Address* caller, size_t count, size_t size) {
  size_t total = 0;
  return __builtin_mul_overflow(count, size, &total) ? Answer{} : serve(caller, total, 16, true);
}

template <preload::Name kName, class... Arguments>
[[gnu::always_inline]] inline void* or_next(Answer answer, Arguments... arguments) {
  return answer.is_served ? answer.block : next<kName, void*>(arguments...);
}

// Freeing a large block can release, which must not happen on a stack that lies in the heap.
void deallocate(void* block) {
  if (address_of(block) % heap::kSpanSize == 0 || process::take_turn != nullptr)
    return process::in_runtime([&] { heap::deallocate(block); });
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
  void* moved = block;
  process::in_runtime([&] {
    const heap::Block old = heap::describe(block);
    const bool may_stay = size >= old.capacity / 2 || size >= old.size;
    moved =
        heap::reallocate(block, old, may_stay, {.size = size, .room = heap::room_to_grow(old.size, size)});
  });
  if (moved == nullptr) errno = ENOMEM;
  return moved;
}

size_t usable_size(void* block) {
  size_t size = 0;
  process::in_runtime([&] { size = heap::describe(block).size; });
  return size;
}

// A stream is shared under the C library's own lock, so with private pages it gets a buffer of its own
// instead. So it does for one in a segment, which is not always there.
int set_buffer(FILE* stream, char* buffer, int mode, size_t size) {
  const bool may_be_private = commit::planned_policy().has_private_views;
  const bool may_vanish = process::overlaps_segments(ByteRange::sized(address_of(buffer), 1));
  return next<"setvbuf">(stream, may_vanish || (may_be_private && heap::owns(buffer)) ? nullptr : buffer,
                         mode, size);
}

}  // namespace

// clang-format off
NV_INTERPOSE void* nv_malloc(size_t n) { return or_next<"malloc">(serve(CALLER, n), n); }
NV_INTERPOSE void* nv_calloc(size_t count, size_t n) { return or_next<"calloc">(serve_array(CALLER, count, n), count, n); }
NV_INTERPOSE void* nv_memalign(size_t a, size_t n) { return or_next<"memalign">(serve_aligned(CALLER, a, n), a, n); }
NV_INTERPOSE void* nv_aligned_alloc(size_t a, size_t n) { return or_next<"aligned_alloc">(serve_aligned(CALLER, a, n), a, n); }
NV_INTERPOSE void* nv_valloc(size_t n) { return or_next<"valloc">(serve_aligned(CALLER, kPageSize, n), n); }
NV_INTERPOSE void* nv_pvalloc(size_t n) { return or_next<"pvalloc">(serve_aligned(CALLER, kPageSize, std::max(n, align_up(n, kPageSize))), n); }

NV_INTERPOSE int nv_setvbuf(FILE* s, char* b, int mode, size_t n) { return set_buffer(s, b, mode, n); }
NV_INTERPOSE void nv_setbuffer(FILE* s, char* b, size_t n) { set_buffer(s, b, b != nullptr ? _IOFBF : _IONBF, n); }
NV_INTERPOSE void nv_setbuf(FILE* s, char* b) { set_buffer(s, b, b != nullptr ? _IOFBF : _IONBF, BUFSIZ); }
// clang-format on

NV_INTERPOSE int nv_posix_memalign(void** result, size_t alignment, size_t size) {
  const bool is_valid = alignment >= sizeof(void*) && std::has_single_bit(alignment);
  const Answer answer = is_valid ? serve_aligned(CALLER, alignment, size) : Answer{};
  if (!answer.is_served) return next<"posix_memalign">(result, alignment, size);
  if (answer.block != nullptr) *result = answer.block;
  return answer.block != nullptr ? 0 : ENOMEM;
}

NV_INTERPOSE void nv_free(void* block) {
  if (heap::MallocZone* zone = heap::zone_of(block)) return zone->deallocate(block);
  heap::owns(block) ? deallocate(block) : deallocate_volatile(block);
}

NV_INTERPOSE size_t nv_malloc_usable_size(void* block) {
  if (heap::MallocZone* zone = heap::zone_of(block)) return zone->usable_size(block);
  return heap::owns(block) ? usable_size(block) : next<"malloc_usable_size", size_t>(block);
}

NV_INTERPOSE void* nv_realloc(void* block, size_t size) {
  heap::MallocZone* zone = heap::zone_of(block);
  if (zone == nullptr && !heap::owns(block))
    return or_next<"realloc">(block == nullptr ? serve(CALLER, size) : Answer{}, block, size);
  if (size != 0) return zone != nullptr ? zone->reallocate(block, size) : reallocate(block, size);
  zone != nullptr ? zone->deallocate(block) : deallocate(block);
  return nullptr;
}
