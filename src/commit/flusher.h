// The flusher: a background thread that syncs and truncates the log, and does what the policy leaves to it.
#pragma once

#include "config/counters.h"
#include "os/futex.h"
#include "store/error.h"

namespace nv::commit {

// Held by whoever writes the superblock or the image.
os::Lock& maintenance_lock();

void start_flusher();
void wake_flusher();
// When the interval after a commit or sync begins, given when that started and ended.
Duration start_of_interval(Duration start, Duration end);
void add_flushers_counters(config::Counters& total);

// For a thread outside any region: waits while the log is far over its limit and truncating it can help.
void wait_for_log_space();

// From now on nothing is logged or acknowledged. Prints the first such error.
void fail_store(const store::Error& error);
// The message, with what a damaged page holds.
const os::Text& explained(store::Error& error);
// Prints the log's error, if it has one, once.
void report_log_failure();

}  // namespace nv::commit
