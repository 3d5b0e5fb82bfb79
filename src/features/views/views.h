// The views layer: domains of memory, and the views that hold privileges on them.
//
// Invariants:
//   - The tables say what each view may do. Each thread makes its own page tables agree at its safepoints,
//     and checks its calls against what it has applied. So its privileges never change inside the runtime.
//   - A call that changes a view returns once every thread in it has applied the change.
//   - The memory of a volatile domain that does not exist is all zero.
//
// The functions here are for the program's side of the gate, need a RuntimeScope, and return a negated errno
// value if they fail.
#pragma once

#include "features/views/ids.h"

namespace nv::views {

// Before any function of smv_lib.h: starts views, and wakes the runtime. Needs no scope.
void need_views();
// For a program whose use of views shows only in another feature's functions.
void expect_views();
NV_EXTERN bool started;
NV_EXTERN ViewId own_view;  // For each thread.

long set_global_access(bool allowed);

long create_view();
long kill_view(long view);
long delegate(long view, bool allowed);
long enter(long view);
long seal(long view);

long create_domain();
long kill_domain(long domain);
// Of the calling thread's view.
long private_domain();

// The privileges become (old & keep) | add, where both may include kJoined. Returns them.
long change_privileges(long domain, long view, Privileges keep, Privileges add);
// Includes kJoined.
long privileges_of(long domain, long view);

bool is_manager();

}  // namespace nv::views
