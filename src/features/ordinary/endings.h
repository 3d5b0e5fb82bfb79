// The last commit, at an exit or exec, and who has the store after a fork.
#pragma once

namespace nv::ordinary {

// At the start, so that these handlers are the last to run before an exit or a fork, and the first after a
// fork.
void watch_for_endings();

// This process has attached the store.
void note_ownership();
// Returns 0 if it may commit, -ENOENT if there is no store, or -EPERM.
long check_ownership();

// As runtime::Feature's. The child gets the store.
void prepare_daemon();
void finish_daemon(bool in_child);

}  // namespace nv::ordinary
