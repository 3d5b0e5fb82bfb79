// The commit layer: regions, the dependence between them, and the page policies that find and log writes.
//
// Invariants:
//   - Replaying the log over the image reproduces the working copy: after every release if the policy logs
//     those, and otherwise as of the last snapshot.
//   - A record lists every open region whose writes its thread may have seen.
//
// Until a store is attached, and in a forked child, persistent addresses hold ordinary memory.
//
// The functions here are for the program's threads, and need a RuntimeScope unless they say otherwise. The
// layers above also use regions/ for locks, segments/ for memory beside the heap, and succession/heir.h for
// forked children. They hear of events through observer.h, write_observer.h and validator.h.
//
// The work starts in regions/regions.cpp at a lock, in zone.cpp at a fault, in hooks.cpp at a system call,
// and in flusher.cpp in the background. Each hands it to the policy; see page_policy.h.
#pragma once

#include "commit/observer.h"
#include "commit/page_policy.h"
#include "commit/write_observer.h"
#include "config/counters.h"
#include "config/settings.h"
#include "os/state.h"
#include "process/resources.h"
#include "store/error.h"
#include "store/store.h"
#include "store/usage.h"

namespace nv::commit {

struct Options {
  const config::Settings* settings = nullptr;
  const PagePolicy* policy = &kNoPolicy;  // The one that is planned, for when a store is attached.
  bool has_names = false;           // The program uses the API, so a later run may read what this one leaves.
  bool temporary = false;           // The store goes with the program. open_store() sets this.
  bool has_unseen_workers = false;  // Threads work for each other's regions, and no call shows it.
};

// The heap maps volatile memory of its own from here, for as far as a terabyte.
constexpr Address kClientZone = store::kBase + 7 * kTiB;

// A forked child gives up its policy before the fates are applied; see hooks.cpp.
struct Layer {
  Options options;
  const PagePolicy* policy = &kNoPolicy;  // Until a store is attached.
  ByteRange space;                        // All the addresses that the areas can come to use.
  Address client_zone = kClientZone;      // A substitute may move it, before anything is allocated.
};
NV_EXTERN Layer layer;
inline constexpr const PagePolicy*& page_policy = layer.policy;
inline constexpr ByteRange& space = layer.space;

inline bool has_store() { return page_policy != &kNoPolicy; }
inline const PagePolicy& planned_policy() { return *layer.options.policy; }
inline bool plans_store() { return &planned_policy() != &kNoPolicy; }

// Call once, before anything else but the functions of regions.h. Needs no scope.
void configure(const Options& options);

// What attaching a store takes.
process::Needs needs_of_store();
// Whether ulimit -v makes the heap smaller than it could be without a store.
inline bool has_limited_addresses() { return space.size() < store::kSpaceSize; }
// Before the runtime wakes: the heap stays volatile, and takes only the addresses that it uses.
void do_without_store();

// Opens and recovers the store, which the program does not yet see. The runtime must be awake. The path of a
// temporary one is any directory on the file system that is to hold it.
bool open_store(const char* path, bool temporary, const store::User& user, store::Error& error);
// Whether the settings put the store on the simulated medium.
bool is_simulated();
const store::AreaSizes& stored_sizes();
bool store_crashed();
// Of the attached store.
const store::Admission& admission();
bool discard_store(store::Error& error);
// Both end what open_store() began. Attaching keeps what the persistent addresses hold, so one of them must
// be empty.
void abandon_store();
bool attach_store(store::Error& error);
// Opens and recovers a store that exists, as the command does, and closes it after the work. It may be the
// attached one only in Observer::program_exited().
bool visit_store(const char* path, bool (*work)(store::Store&, store::Error&), store::Error& error);
// In Observer::program_exited(): whether something that the program wrote could not be committed.
bool has_lost_last_writes();
// The simulated medium, or null if the store is on a real one.
os::Tap* simulated_tap();

bool is_open_store(const char* path);
const os::Text& store_path();
std::string_view medium_name();
std::string_view simd_name();
void sum_counters(config::Counters& total);

// Readies an area up to `end`. Returns false if it cannot grow that far. Callers take turns.
bool extend(Address end);
// Zeroes whole multiples of 64 KiB and frees their memory and disk. Their frees must have settled.
void discard(ByteRange range);

// Zeroes a range of the heap as the thread's own writes would, but without touching pages that have no data.
void clear_in_heap(ByteRange range);

inline void allow_raw_use(ByteRange range, const char* use) { page_policy->allow_raw_use(range, use); }

// The key of a lock or the like, which may lie in a segment.
Key key_of_object(const void* object);

// Lets other threads see this one's writes without ending anything. Inside a region, whoever acquires the key
// depends on the region. Outside, they commit with the thread's next release, or when another acquires the
// key.
void publish_early(Key key);
// Before the writes that give an object its name, up to publish_early(). Outside a region, those commit no
// sooner than the thread's next release, so that it can fill the object first.
inline void begin_naming() { page_policy->begin_naming(); }
// Makes the thread see all that has been published, and depend on what the key carries.
void acquire(Key key);
inline void refresh() { page_policy->refresh(); }
bool carries_dependence(Key key);
// Makes the key carry what the thread depends on.
inline void pass_dependence(Key key) { page_policy->pass_dependence(key); }

// A thread has settled when all that it wrote is certain to be recovered if anything later is.
inline bool settles_at_once() { return !page_policy->logs_releases; }
void notify_when_settled();
bool depends_on_open_region();
// For a program without names, which cannot tell: releases now, unless the thread is in a region.
void settle_if_unobservable();
// The same in any program.
void end_unlocked_writes();
// The same, only where any other thread's commit could end them too.
void end_loose_writes();

// If the planned policy can abort. Savepoints nest, and lie inside a region.
inline void push_savepoint() { planned_policy().push_savepoint(); }
inline void pop_savepoint() { planned_policy().pop_savepoint(); }
// Takes back all that the thread wrote since the last one. Returns null, or why it cannot; the region must
// then never end.
inline const char* roll_back() { return planned_policy().roll_back(); }

// Reads what has been published, without a view.
void peek(ByteRange range, void* copy);
// A checksum of the same, or without a store, of what the addresses hold.
uint64_t digest_of(ByteRange range);

struct Health {
  Duration lag;
  Duration region_age;  // Of the oldest open region, which the next two name.
  pid_t region_thread;
  const void* region_lock;
  uint64_t log_size;
  uint64_t free_space;
  int error;
};
// A store must be attached.
Health health();

// nvwrite(). Needs no scope.
void write(void* to, const void* from, size_t size);
// nvsync(): 0 or a negated errno value. Needs no scope.
long sync_thread();

}  // namespace nv::commit
