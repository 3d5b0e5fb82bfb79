// The tables of views, domains and privileges, which all threads share. For the files of this folder.
#pragma once

#include "features/views/ids.h"
#include "features/views/options.h"
#include "os/futex.h"
#include "process/threads.h"
#include "store/extents.h"

namespace nv::views {

struct View {
  enum State : uint8_t {
    kFree,
    kOpen,
    kClosing,  // It goes with its last thread: it was killed, or made for one thread.
  };

  std::atomic<State> state;
  bool is_automatic;
  bool is_delegated;
  std::atomic<bool> is_sealed;
  DomainId home;             // Its private domain, or kNoDomain until it needs one.
  uint32_t holders;          // Its threads, and those that are about to start.
  store::SegmentId segment;  // The one that its threads must stay in, or 0.
  std::atomic<size_t> stack_bytes;
  std::atomic<uint64_t> changed_at;
};

struct alignas(64) Domain {
  enum Kind : uint8_t {
    kFree,
    kExplicit,  // The program asked for it.
    kImplicit,  // It holds a view's stacks, or what malloc returned there.
    kOrphaned,  // The same, but the view has gone. It goes with its last block.
    kDying,
    kLost,  // In a forked child, which did not get it. Its addresses are never used again.
  };

  std::atomic<Kind> kind;
  ViewId owner;  // Of an implicit one.
  // In an audit: the program has made some of it executable.
  std::atomic<bool> holds_code;
  std::atomic<uint32_t> generation;  // Counts the domains that have had its id.
  size_t idle_bytes;  // About how much is free and still takes memory. Guarded by the metadata's lock.
  Address site;       // In an audit, where all of its blocks were allocated.
  // How much of its data belongs to views that had it earlier. Only view 0 can reach that.
  std::atomic<size_t> retired_bytes;
  // The count of protection_changes when that or the program's own protections last changed.
  std::atomic<uint64_t> protected_at;
  os::Lock metadata_lock;
};

// The block that holds a persistent domain, in the heap or in a segment.
struct Block {
  Address address = 0;  // 0 for none.
  store::SegmentId segment = 0;

  bool operator==(const Block&) const = default;
};
using Blocks = std::array<Block, kMaxPersistent>;
using Row = std::array<Privileges, kMaxDomains>;

struct Member {
  std::atomic<ViewId> view;
  std::atomic<uint64_t> changes_seen;
};

// All start as zeros, which keeps them out of the library's file.
struct Tables {
  // Guards the rest. Its holder must wait for nothing, since threads take it to follow changes.
  os::Lock lock;
  bool allows_global;
  size_t views_used;
  std::atomic<uint64_t> changes;
  std::atomic<uint64_t> protection_changes;
  std::array<View, kMaxViews> views;
  std::array<Domain, kMaxDomains> domains;
  // By view. View 0's row has kOwnership for a volatile domain that has never existed, so that its threads
  // need not hear of new ones.
  std::array<Row, kMaxViews> privileges;
  Blocks persistent_blocks;
  std::array<Member, process::kMaxThreads> members;
};
NV_EXTERN Tables tables;

// These need the lock.
std::span<View> used_views();
void note_change(ViewId view);
void note_new_protection(DomainId domain);
void set_privileges(ViewId view, DomainId domain, Privileges privileges);
// Both return an id or -ENOMEM.
long add_view(View::State state);
long add_domain(Domain::Kind kind);
// A domain of the view's own, or kNoDomain.
DomainId add_implicit_domain(ViewId view, Address site);
// Returns whether the view has one now.
bool give_home(ViewId view);
bool is_held_by_sealed_view(DomainId domain);
bool any_view_is_sealed();

inline bool is_open_view(long view) {
  return view >= 0 && view < kMaxViews && tables.views[view].state != View::kFree &&
         (tables.views[view].state == View::kOpen || tables.views[view].is_automatic);
}
inline bool is_live_domain(long domain) {
  return domain >= 0 && domain < kMaxDomains && tables.domains[domain].kind != Domain::kFree &&
         tables.domains[domain].kind < Domain::kDying;
}

inline bool is_implicit(DomainId domain) {
  const Domain::Kind kind = tables.domains[domain].kind;
  return kind == Domain::kImplicit || kind == Domain::kOrphaned;
}

inline bool is_own_domain(long domain, long view) {
  return tables.domains[domain].kind == Domain::kImplicit && tables.domains[domain].owner == view;
}

void start_tables();

// lifetimes.cpp: the ends of domains and views. Only the last may hold the table's lock.

// Takes the domain from every view, and waits until no thread can reach it. With a persistent domain, view 0
// keeps it. Returns 0, -EINVAL if it is not there to take, or -EBUSY.
long withdraw_domain(DomainId domain);
// The same, and then zeroes and frees a volatile one.
long destroy_domain(DomainId domain);

// The last to let go of a view that is closing frees it, with those of its own domains that hold nothing.
void release_view(ViewId view);

// For when no domain is free, since failing to start a thread would break a program that only leaks. Returns
// an orphan whose blocks are now out of its next owner's reach, or kNoDomain. Needs the lock.
DomainId take_over_orphan();

}  // namespace nv::views
