// An heir's stand-in store, and changing it for the real one. For heir.cpp.
//
// The stand-in's log is never truncated while the heir waits. It has all that the heir has changed since the
// fork, region by region, so appending it to the real log is all that a takeover needs.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// How to open the real store again.
struct StoreAddress {
  os::Text path;
  store::User user;
};
StoreAddress address_of_open_store();

enum class Holder : uint8_t { kNone, kRunning, kClosing };
// Who has the real store. It may be called on any thread.
Holder find_holder(const StoreAddress& real);

// Ends the program if that fails.
void attach_stand_in();
bool has_stand_in_commits();
// There will be no takeover, so the log may be truncated.
void let_stand_in_forget();

// On the flusher, while the world is stopped. Fails with EBUSY if somebody else has the store. After any
// failure, the stand-in is as it was.
bool take_over(const StoreAddress& real, store::Error& error);
// For each thread, after a world stop: maps the log that has replaced the one it had.
void follow_takeover();

}  // namespace nv::commit
