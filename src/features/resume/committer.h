// The background thread that commits a job.
#pragma once

#include "features/resume/image/pages.h"
#include "os/futex.h"

namespace nv::resume {

// With `commits_at_once`, it returns when the first snapshot has been taken.
void start_committer(Pages& pages, bool commits_at_once);

// Before the job's first change to a file, which nothing could take back without a commit.
void await_first_commit();

// It looks at once for a request.
void wake_committer();

// While signals are routed: has the job committed, and ended with status 75.
void ask_to_stop();
bool is_stopping();

// While one exists, no commit is under way. For a thread of the program.
class NoCommit : os::Pinned {
 public:
  NoCommit();
  ~NoCommit();
};

// On the supervisor, when the job has finished. The store's files are left alone from then on.
void retire_committer();

}  // namespace nv::resume
