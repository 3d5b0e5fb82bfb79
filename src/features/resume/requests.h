// Commits that somebody waits for: a thread in nvsync(), or `nvthreads commit`.
//
// Attempts to commit are numbered, each before its pause. So whoever has seen that N have begun is served by
// any later one that succeeds, and asks for number N + 1. status_record.h says how another process does.
#pragma once

#include "os/pinned.h"

namespace nv::resume {

// For the committer, every moment.
bool is_commit_asked();

// For the committer, around each commit that it makes, or finds that it cannot make.
class Attempt : os::Pinned {
 public:
  Attempt();
  ~Attempt() { end(false); }

  // The commit is durable.
  void succeed() { end(true); }

 private:
  void end(bool has_succeeded);

  bool has_ended_ = false;
};

// nvsync(). Returns 0 or an error.
long commit_and_wait();

}  // namespace nv::resume
