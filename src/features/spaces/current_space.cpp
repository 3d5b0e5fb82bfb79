#include "features/spaces/current_space.h"

#include "commit/segments/restrictions.h"
#include "commit/segments/segment_mappings.h"
#include "features/spaces/attachments.h"
#include "features/spaces/catalogue.h"
#include "heap/validator.h"

namespace nv::spaces {
namespace {

using commit::SegmentMapping;
using process::self;

static_assert(kSpaceRange.begin == commit::kSegmentBase);

struct OwnSpace {
  SegmentId current;
  SegmentId for_children;
  Address next_home;
};
NV_THREAD_STATE(OwnSpace, own_space, /*fork=*/os::kReset, /*resume=*/os::kKept);

struct Occupancy {
  std::atomic<SegmentId> space_of[process::kMaxThreads];

  // The other entries count only once a thread has been given them.
  void forget_main_thread() { space_of[process::kMainThread] = 0; }
};
NV_SHARED_STATE(Occupancy, occupancy, /*fork=*/&Occupancy::forget_main_thread, /*resume=*/os::kKept);

// The first free range of that size from the address on, or an empty one.
ByteRange find_free_home(Address from, size_t size) {
  for (ByteRange home = ByteRange::sized(from, size); home.end <= kHiddenSpacesZone.end;) {
    const SegmentMapping* other = commit::mapping_with_home_in(home);
    if (other == nullptr) return home;
    home = ByteRange::sized(other->home.end, size);
  }
  return {};
}

struct SpaceKind final : heap::SegmentRules {
  constexpr SpaceKind() : SegmentRules(kSpaceRange, "a space or pool") {}

  commit::Reached reach(ByteRange range, process::Access /*access*/) const override {
    const SegmentId space = own_space.current;
    range = range & ByteRange::sized(kSpaceRange.begin, commit::segment_entry(space).size);
    if (range.empty() || commit::is_confined()) return {};
    const size_t needed = range.end - kSpaceRange.begin;
    SegmentMapping* mapping = commit::find_mapping(space);
    const bool was_hidden = mapping == nullptr || !mapping->is_shown || mapping->size < needed;
    if (was_hidden) mapping = commit::show_mapping(space, kSpaceRange.begin, needed, true);
    if (mapping == nullptr) commit::refuse_segment_mapping(-ENOMEM);
    if (mapping->size < needed) commit::grow_mapping(*mapping, needed);
    return {mapping, range, was_hidden};
  }

  commit::Placement find(Address /*address*/) const override {
    return {own_space.current, kSpaceRange, kSpaceArena.metadata().size()};
  }

  // It speaks for pools too.
  void explain(Address address, process::Access access, os::Text& line) const override {
    line.add("denied: thread ", self.thread->pid.load(), " may not ",
             access == process::Access::kWrite ? "write " : "use ", os::Hex{address});
    if (kAttachZone.contains(address)) {
      explain_pool_fault(address, access, line);
    } else if (kVoidZone.contains(address)) {
      line.add(", which came from an id whose pool is not attached");
    } else if (!kSpaceRange.contains(address)) {
      line.add(", among the spaces and pools that are hidden");
    } else if (own_space.current == 0) {
      line.add(", since it is in no space");
    } else {
      line.add(", in space ", space_of_segment(own_space.current), ", which is not executable");
    }
  }

  // A thread maps little more than it has touched, so that many spaces can be hidden at once.
  size_t size_to_map(size_t size, size_t needed) const override {
    return align_up(std::min(size, needed + needed / 4), commit::segment_alignment(size));
  }

  ByteRange find_home(SegmentId /*space*/, size_t mapped) const override {
    const size_t size = commit::footprint_of(mapped);
    ByteRange home = find_free_home(std::max(own_space.next_home, kHiddenSpacesZone.begin), size);
    if (home.empty()) home = find_free_home(kHiddenSpacesZone.begin, size);
    if (!home.empty()) own_space.next_home = home.end;
    return home;
  }

  void thread_spawning(process::ThreadIndex child) const override {
    occupancy.space_of[child] = own_space.for_children != 0 ? own_space.for_children : own_space.current;
  }

  // Without a store, a reused process still shows its last thread's space.
  void thread_started(bool /*reused*/) const override {
    switch_to(occupancy.space_of[self.index]);
    own_space.for_children = 0;
  }

  // Without a store locks have no proxies, so robust ones that the thread leaves behind have yet to be marked
  // where they lie.
  void thread_leaving(bool is_exiting) const override {
    if (!is_exiting || commit::has_store()) switch_to(0);
  }

  // The thread may not have touched its space yet.
  void before_fork() const override {
    if (own_space.current != 0) reach(ByteRange::sized(kSpaceRange.begin, 1), process::Access::kRead);
  }

  void show_inherited(SegmentId space, Address /*address*/, bool /*is_writable*/) const override {
    switch_to(space);
  }

  void describe(SegmentId space, Address object, bool on_flusher, os::Text& text) const override {
    bool is_named = false;
    heap::for_each_name(on_flusher, [&](const heap::NameRecord& record, std::string_view name) {
      const std::optional<Entry> entry = Entry::of(name);
      ObjectRecord found{};
      if (!entry || entry->kind != Kind::kObject || entry->segment != space) return false;
      heap::read_for_report(on_flusher, ByteRange::sized(record.object, sizeof found), &found);
      is_named = object != 0 && found.address == object;
      if (is_named) text.add("\"", entry->text, "\"");
      return is_named;
    });
    if (object != 0) text.add(is_named ? "" : "the object", " at ", os::Hex{object}, " in ");
    text.add("space ", space_of_segment(space));
  }
};
constinit const SpaceKind the_space_kind;

}  // namespace

SegmentId current_space() { return own_space.current; }

void switch_to(SegmentId space) {
  if (space == own_space.current) return;
  commit::hide_segment(own_space.current, true);
  occupancy.space_of[self.index] = own_space.current = space;
  commit::restrict_for(space);
  // One that the thread has yet to map waits for its first fault.
  if (commit::find_mapping(space) != nullptr) commit::show_mapping(space, kSpaceRange.begin, 1, true);
}

bool has_threads(SegmentId space) {
  return std::ranges::any_of(process::all_threads(), [&](const process::Thread& thread) {
    return thread.live() && occupancy.space_of[thread.index()] == space;
  });
}

void start_threads_in(SegmentId space) { own_space.for_children = space; }

const commit::SegmentKind& space_kind() { return the_space_kind; }

}  // namespace nv::spaces
