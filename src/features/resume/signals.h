// What the signals that ask a job to stop or to end mean for its commits.
#pragma once

namespace nv::resume {

constexpr int kStoppedStatus = 75;

// Until the runtime wakes, the stop signal waits. If the store has a commit, it ends the run at once instead.
void hold_stop_signal();
void stop_at_once_if_asked();
// Takes that back, if the store has turned out to have none.
void stop_by_default();
// Once the runtime routes signals.
void release_stop_signal();

// On the supervisor. The first is for a signal from outside, and returns whether the program must not get it.
bool take_signal(int signal);
void note_reaped_child(bool has_failed);

// Whether such a signal holds commits back for now.
bool may_be_ending();

// Ends a job that has been asked to stop and cannot be committed, as the signal would have.
void stop_without_commit();

}  // namespace nv::resume
