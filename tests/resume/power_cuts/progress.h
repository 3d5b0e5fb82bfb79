// How a job shows tests/resume/power_cuts how far it has come, in ways that no rollback takes back.
#pragma once

#include <sys/syscall.h>

// The job announces each step with this call, which changes nothing. The third argument is the step, from 1.
#define STEP_CALL SYS_sched_get_priority_max
#define STEP_CALL_TAG 0x57e9

// Then it keeps the step in memory, in the 8 bytes after this text. So what a commit writes tells its step.
#define STEP_LABEL "at step"
