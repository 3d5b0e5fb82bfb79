// What the calling thread may do, and making its page tables agree with its view. For the files of this
// folder.
#pragma once

#include "features/views/ids.h"
#include "features/views/persistent.h"
#include "features/views/tables.h"
#include "features/views/views.h"
#include "heap/heap.h"
#include "heap/nested_arena.h"
#include "os/pinned.h"
#include "os/range.h"

namespace nv::views {

using heap::Arena;

// What the thread's page tables have.
struct Applied {
  Row held{};
  Blocks known_blocks{};
  uint64_t followed = 0;  // The count of changes.
  uint64_t protections_seen = 0;
  ViewId protected_for = kMainView;
  bool is_stale = true;
  bool is_trusted = false;
  ByteRange stack_guard;
};
NV_EXTERN Applied applied;  // For each thread.

inline Arena arena_of(DomainId domain) {
  return domain < kFirstPersistent
             ? Arena(slot_of(domain))
             : heap::nested_arena(tables.persistent_blocks[domain - kFirstPersistent].address);
}
// kNoDomain if it lies in none.
DomainId domain_at(Address address);

// The data of a domain that earlier views have left in it, and the part of that which the caller may not
// reach.
inline ByteRange retired_part(DomainId domain) {
  return ByteRange::sized(arena_of(domain).data().begin, tables.domains[domain].retired_bytes);
}
inline ByteRange hidden_part(DomainId domain) {
  return own_view != kMainView ? retired_part(domain) : ByteRange{};
}

// Ends the program if it fails.
void protect_in_thread(ByteRange range, int protection);
// Makes the calling thread's mappings of a volatile domain what they should be, whatever they are.
void protect_domain(DomainId domain);

int protection_of(Privileges privileges);
int protection_of_metadata(Privileges privileges);

// At a safepoint, without the table's lock.
void follow();
// The next follow() applies all of the view; with `distrust`, as if to mappings that are new.
void forget_view(bool distrust);
// For a thread that is exiting, whose view may go and its id be reused at any time.
void stop_following();
// Returns once every thread has followed all changes so far.
void spread_changes();

// Changes the calling thread alone, until its view next changes.
void hold(DomainId domain, Privileges privileges);
// Adds them to the view, and applies them in the calling thread at once. Others follow in their own time.
void take_privileges(DomainId domain, Privileges privileges);

// Lets the runtime work on a domain that the calling thread may not use. It must reach no safepoint.
class Borrowed : os::Pinned {
 public:
  explicit Borrowed(DomainId domain) : domain_(domain), before_(applied.held[domain]) {
    hold(domain, before_ | kOwnership);
  }
  ~Borrowed() { hold(domain_, before_); }

 private:
  DomainId domain_;
  Privileges before_;
};

// Makes the range fault for the calling thread, in place of the one before.
void set_stack_guard(ByteRange guard);
// After the protection of its domain has been set anew.
void restore_stack_guard();

// protections.cpp: what the program has asked for with mprotect inside volatile domains. It limits every
// thread, on top of the privileges of its view.

// These two need the table's lock. Threads apply the change as they follow their views.
// The range lies in one domain. Returns 0 or -ENOMEM.
long set_protection(ByteRange range, int protection);
void forget_protections(ByteRange range);

// Makes the calling thread's mappings of the domain obey them, where its view allows `most`.
void apply_protections(DomainId domain, int most);

// judgement.cpp: judging what the calling thread does to a domain.

// From now on, judges each fault. An audit allows what would be denied, and has its site shared.
void guard_domains();
// Whether the kernel, or a thread of the C library's, may use the range for this thread.
bool may_pass_on(ByteRange range, bool is_written);

}  // namespace nv::views
