// The job's timers, which keep the time that they had left.
#pragma once

namespace nv::resume {

// Both run in the first process, while the job is paused and the supervisor does nothing.
void save_timers();
void restore_timers();

}  // namespace nv::resume
