// Freeing all that one program has left in a store.
#include "heap/free_lists.h"
#include "heap/heap.h"
#include "heap/names.h"

namespace nv::heap {

NV_SHARED_STATE(Owners, owners, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

void free_names_of(store::Owner owner, Names kind, bool (*stays)(std::string_view name)) {
  for_each_named(kind, [&](std::string_view name, const Named& named) {
    if (owner_of(named.object) != owner) return;
    stays(name) ? set_owner(named.object, store::kNoOwner) : free_named(named.object);
  });
}

void free_if_unnamed(Mark mark, store::Owner owner, Address block) {
  if (mark.state() == BlockState::kAnonymous && mark.owner() == owner) deallocate(at(block));
}

}  // namespace

void free_all_of(store::Owner owner, bool (*stays)(std::string_view name)) {
  free_names_of(owner, Names::kOrdinary, stays);
  free_names_of(owner, Names::kHidden, stays);
  for (SpanIndex span = 0; span < span_count();) {
    const SpanRecord record = record_of(span);
    const Address start = address_of_span(span);
    if (record.kind == SpanKind::kLarge) free_if_unnamed(record.mark, owner, start);
    const SizeClass& shape = kClasses[record.kind == SpanKind::kSlab ? record.size_class : 0];
    // Freeing a slab's last block retires it.
    for (size_t i = 0; record_of(span).kind == SpanKind::kSlab && i < shape.count; ++i)
      free_if_unnamed(at<const Mark>(start)[i], owner, shape.block_in(start, i));
    span += record.spans();
  }
}

}  // namespace nv::heap
