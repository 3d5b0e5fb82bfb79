// What all policies that log at each release have in common: a region is durable once the log is synced and
// every region that it depends on has ended.
//
// A derived policy finds the thread's changes, and gives them to region_log. It keeps process::kReleases in
// the thread's interest while a release would have anything to do.
#pragma once

#include "commit/regions/region_log.h"

namespace nv::commit {

class ReleasePolicy : public PagePolicy {
 public:
  void write_word(Address place, uint64_t word) const override;

  void thread_spawning(process::ThreadIndex child) const override;
  void thread_started(bool reused) const override;
  void thread_ended() const override;

  void release_for_call(const process::Call& call) const override;
  bool finish_release() const override;
  void abandon_region() const override;
  void join_abandoned_region(bool is_last_repair) const override;

  long sync() const override;
  long try_to_sync(Duration patience, bool hastens) const override;
  bool awaits(const Thread& thread) const override;
  bool awaits_repair() const override;

  bool is_in_the_way(const Thread& thread) const override;
  std::string_view why_in_the_way() const override { return "it depends on a region that is still open"; }
  void commit_stopped_world() const override;

  long commit_on_flusher(config::Counters& counters, bool (*log)()) const override;
  Duration start_flushing() const override;
  bool make_durable(config::Counters& counters, snapshot::Scheduler& scheduler) const override;
  bool is_behind() const override { return !redo_log().is_durable(); }

 protected:
  using PagePolicy::PagePolicy;
  ~ReleasePolicy() = default;
};

}  // namespace nv::commit
