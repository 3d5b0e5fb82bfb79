// Opening and attaching a store, and the operations that the page policy serves.
#include "commit/earlier_contents.h"
#include "commit/flusher.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/region_log.h"
#include "commit/regions/regions.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/source.h"
#include "commit/substitute.h"
#include "commit/succession/inherited_memory.h"
#include "commit/working_copy.h"
#include "os/immortal.h"
#include "os/numa.h"
#include "process/memory/rings/rings.h"
#include "store/log/change.h"

namespace nv::commit {

NV_SHARED_STATE(Layer, layer, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(ObserverList, observers, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(WriteObservers, write_observers, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(Validator*, validator, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(Substitute*, substitute, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(OpenStore, opened_store, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_THREAD_STATE(bool, is_timing, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

bool choose_media(store::OpenOptions& wanted, store::Error& error) {
  const config::Settings& settings = *options.settings;
  if (is_simulated()) {
    constexpr Duration kSyncTime = 20us;
    wanted.medium = &*opened_store.simulated_medium;
    // The flusher of an attached store is using it.
    if (!has_store() && !wanted.medium->open(settings.simulation.c_str(), kSyncTime, error)) return false;
  }
  // A crash test must not touch the replica that the program has in mind.
  const bool is_mirrored =
      !settings.replica.empty() &&
      (!is_simulated() ||
       settings.replica.view() == os::Text::of(settings.simulation, "/", store::kSimulatedReplica).view());
  if (is_mirrored) wanted.replica = settings.replica.c_str();
  return true;
}

void clear_bytes(ByteRange range) {
  const ByteRange pages{align_up(range.begin, kPageSize), align_down(range.end, kPageSize)};
  if (pages.begin >= pages.end) return void(std::memset(at(range.begin), 0, range.size()));
  std::memset(at(range.begin), 0, pages.begin - range.begin);
  os::clear_pages(pages);
  std::memset(at(pages.end), 0, range.end - pages.end);
}

}  // namespace

// A short log makes recovery quick. A long one lets more writes to a page reach the image as one, and nobody
// waits for the recovery of a heap without names. Truncating one that is no longer than the heap would only
// write it all again.
size_t choose_log_limit() {
  constexpr size_t kShort = 64 * kMiB;
  const store::Directory& directory = the_store->directory();
  const size_t room = options.has_names || directory.is_in_memory()
                          ? 0
                          : std::min(directory.free_space() / 16, log_mapping().size() / 4);
  const size_t longest = std::max(kGiB, 3 * zone_owner().touched_bytes());
  return options.settings->log_size.value_or(std::clamp(room, kShort, longest));
}

bool is_simulated() {
  const config::Settings& settings = *options.settings;
  return !settings.simulation.empty() &&
         settings.store.view() == os::Text::of(settings.simulation, "/", store::kSimulatedStore).view();
}

bool open_store(const char* path, bool temporary, const store::User& user, store::Error& error) {
  if (std::exchange(opened_store.was_used, true)) std::construct_at(&*the_store);
  options.temporary = temporary;
  const config::Settings& settings = *options.settings;
  store::OpenOptions wanted{store::Access::kCreate, settings.wait, settings.fresh, user};
  if (temporary) wanted.access = store::Access::kTemporary;
  store::use_simd(chosen_simd());
  if (!temporary && !choose_media(wanted, error)) return false;
  if ((substitute != nullptr || check_addresses(path, error)) && the_store->open(path, wanted, error))
    return true;
  observers.notify(&Observer::explain, path, error);
  return false;
}

// The attached store's files stay open, since the flusher may be looking at them. It can no longer write.
bool visit_store(const char* path, bool (*work)(store::Store&, store::Error&), store::Error& error) {
  if (has_store()) {
    for (const store::Mirror& mirror : the_store->mirrors().all()) mirror.directory.unlock();
  }
  store::OpenOptions wanted{store::Access::kUpdate, options.settings->wait};
  store::use_simd(chosen_simd());
  auto* visited = std::construct_at(static_cast<store::Store*>(os::map_private(sizeof(store::Store))));
  const bool done =
      choose_media(wanted, error) && visited->open(path, wanted, error) && work(*visited, error);
  std::destroy_at(visited);
  os::unmap_private(visited, sizeof(store::Store));
  return done;
}

os::Tap* simulated_tap() { return is_simulated() ? &*opened_store.simulated_medium : nullptr; }

const store::AreaSizes& stored_sizes() {
  return sourcing.source != nullptr ? sourcing.source->sizes : the_store->directory().superblock().area_sizes;
}

bool store_crashed() { return the_store->crashed(); }

const store::Admission& admission() { return the_store->admission(); }

void abandon_store() { the_store->close(); }

bool discard_store(store::Error& error) { return the_store->discard(error); }

bool attach_store(store::Error& error) {
  return substitute != nullptr ? substitute->attach_store(error) : attach_memory(false, error);
}

bool attach_memory(bool is_inherited, store::Error& error) {
  // Where threads share one view and there are no names, nobody will ever see the locks again.
  const bool needs_proxies = options.policy->logs_releases || options.has_names;
  // The flusher appends group commits, and reaches libpmem only through the main thread's mappings. It cannot
  // survive a SIGBUS there, which a replica must.
  // A store that a system call opens must do without the libraries, which cannot be loaded from the gate.
  const bool may_load = !self.in_gate && !is_inherited;
  const bool may_use_pmem =
      may_load && (options.policy->logs_releases ||
                   (process::all_threads()[process::kMainThread].live() && !the_store->has_replica()));
  if (os::Text reason; may_load && !options.policy->load_libraries(reason))
    return error.set(ELIBACC, "cannot open the store ", the_store->directory().path(), ": ", reason);
  if (!create_working_copy(error) || (needs_proxies && !reserve_proxies(error)) ||
      !the_store->start(log_mapping(), may_use_pmem, error)) {
    return false;
  }
  log_limit = is_inherited ? config::kUnlimited : choose_log_limit();
  if (redo_log().on_pmem()) process::spread_mappings();
  const EarlierContents earlier;
  lay_out_working_copy();
  if (needs_proxies) proxied = space;
  page_policy = options.policy;
  process::zone_in_use = true;
  map_view();
  page_policy->start();
  is_inherited ? adopt_inherited_memory(earlier) : earlier.adopt();
  if (validator != nullptr) validator->forget();
  for (ByteRange range{0, space.begin}; !(range = process::next_protected(range.end)).empty();) {
    allow_raw_use(range, "mprotect");
  }
  process::repeat_protections();
  process::adopt_earlier_rings();
  start_flusher();
  if (!may_load) return true;
  if (const auto cpus = os::cpus_near(the_store->directory().device())) process::place_runtime_threads(*cpus);
  return true;
}

bool is_open_store(const char* path) { return store_directory().is_at(path); }

const os::Text& store_path() { return store_directory().path(); }

std::string_view medium_name() {
  if (substitute != nullptr) return opened_store.was_used ? "file" : "none";
  return !has_log() ? "none" : redo_log().on_pmem() ? "pmem" : "file";
}

std::string_view simd_name() { return os::name_of(chosen_simd()); }

void sum_counters(config::Counters& total) {
  process::sum_counters(total);
  if (has_log()) add_flushers_counters(total);
}

void discard(ByteRange range) {
  is_in_segment_zone(range.begin) ? discard_in_segment(range) : page_policy->discard(range);
}

// Opening a page gives it data in the working copy, so the holes hide no unpublished write.
void clear_in_heap(ByteRange range) {
  if (!has_store() || range.size() <= kMiB || is_confined()) return clear_bytes(range);
  load_range(range);
  for_each_working_data(ByteRange::sized(offset_of(range.begin), range.size()), [](ByteRange data) {
    clear_bytes(ByteRange::sized(store::kBase + data.begin, data.size()));
  });
}

void publish_zeroed() { page_policy->release(kNoKey, what_early_release_does()); }

// A thread that starts later gets everything from its creator.
void publish_early(Key key) {
  if (substitute != nullptr) return substitute->publish_early(key);
  if (process::all_threads().size() != 1) page_policy->release(key, what_early_release_does());
}

void settle_if_unobservable() {
  if (!options.has_names) end_unlocked_writes();
}

void end_unlocked_writes() {
  if (!in_region()) page_policy->release(kNoKey, Then::kEnds);
}

// A new name waits for the thread's own release.
void end_loose_writes() {
  if (page_policy->is_writing_loosely() && !region_log.is_region_open()) end_unlocked_writes();
}

void write(void* to, const void* from, size_t size) {
  const ByteRange range = ByteRange::sized(address_of(to), size);
  const auto* bytes = static_cast<const std::byte*>(from);
  const bool in_heap = (range & used_part(store::kHeapArea)).size() == size &&
                       used_part(store::kHeapArea).contains(range.begin);
  // A denied access must be the program's own.
  const bool may_be_denied = is_restricted(range) || is_restricted(ByteRange::sized(address_of(from), size));
  bool is_written = false;
  if (page_policy->has_private_views && size != 0 && !may_be_denied &&
      (in_heap || is_in_segment_zone(range.begin))) {
    process::in_runtime([&] {
      if (!in_heap) return void(is_written = write_in_segment(range, bytes));
      ensure_view();
      if (validator != nullptr) validator->inspect_write({}, range, bytes);
      if (!self.readable.contains(range.begin)) make_readable(range);
      page_policy->write(range, bytes);
      is_written = true;
    });
  }
  if (is_written) return;
  substitute != nullptr ? substitute->write(to, from, size) : void(std::memcpy(to, from, size));
}

long sync_thread() {
  if (substitute != nullptr) return substitute->sync_thread();
  apply_credits();
  return in_region() ? -EDEADLK : page_policy->sync();
}

}  // namespace nv::commit
