#include "commit/source.h"

#include "commit/regions/lock_proxies.h"
#include "commit/segments/extents.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_SHARED_STATE(Sourcing, sourcing, /*fork=*/os::kKept, /*resume=*/os::kKept);

const store::Directory& store_directory() {
  return sourcing.source != nullptr ? sourcing.source->directory() : the_store->directory();
}

bool attach_source(Source& source, store::Error& error) {
  sourcing.source = &source;
  if (!check_addresses(store_path().c_str(), error) || !create_working_copy(error) || !reserve_proxies(error))
    return false;
  lay_out_working_copy();
  proxied = space;
  page_policy = options.policy;
  process::zone_in_use = true;
  map_view();
  return true;
}

void reload(ByteRange place) {
  reload_chunks(place);
  if (has_segments()) reload_extents(place & store::kAreas[store::kExtentArea].range);
}

bool finish_reloading() {
  const store::AreaSizes& sizes = sourcing.source->sizes;
  working_copy.stored_extents_size = sizes[store::kExtentArea];
  if (has_segments()) list_extents_again();
  bool has_outgrown = false;
  for (size_t area = 0; area < store::kAddressedAreas; ++area)
    has_outgrown |= sizes[area] > working_copy.stored[area].size();
  if (!has_outgrown) return false;
  lay_out_working_copy();
  forget_loaded_chunks();
  return true;
}

os::Text& explain_read_only(os::Text& text) {
  const os::Text& path = sourcing.source != nullptr ? store_path() : options.settings->store;
  return text.add("the program only reads the store ", path, " (", sourcing.why_read_only, ")");
}

bool refuses_change(const char* what) {
  if (os::Text reason; only_reads()) os::warn(what, " is refused: ", explain_read_only(reason));
  return only_reads();
}

}  // namespace nv::commit
