#include "commit/page_policy.h"

#include <sys/mman.h>

#include "commit/regions/regions.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit const NoPolicy kNoPolicy;

void PagePolicy::map_view() const {
  map_part_of_view(space, MAP_SHARED | MAP_FIXED_NOREPLACE);
  finish_view();
}

void PagePolicy::protect_view() const { protect(used_part(store::kHeapArea), PROT_READ | PROT_WRITE); }

void PagePolicy::write_word(Address place, uint64_t word) const {
  check_copying(working_file->write_at(&word, sizeof word, file_offsets_of({place, place + 1}).begin));
}

void PagePolicy::discard(ByteRange range) const { process::discard_shared(range); }

void PagePolicy::discard_loaded(ByteRange place) const { working_file->zero(file_offsets_of(place)); }

bool PagePolicy::region_started() const {
  held->may_have_written.store(false, std::memory_order_relaxed);
  return false;
}

}  // namespace nv::commit
