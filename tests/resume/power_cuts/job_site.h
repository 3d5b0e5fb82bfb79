// The directory in which one job runs again and again, and what native runs leave there.
//
// The store, the job's files and its output each have a directory, so that no sync of one covers another.
#pragma once

#include "resume/power_cuts/listing.h"
#include "resume/power_cuts/operation.h"
#include "support/command.h"

namespace nvtest {

// From the site's root.
inline const std::filesystem::path kJobStore = "stores/store";

struct JobPlan {
  std::string program;
  uint64_t seed;
  bool appends_output;  // By >> rather than --output.
  bool has_earlier_output;
  bool has_store_apart;  // On a mount of its own.
  bool has_short_log;
  bool has_slow_syncs;
  bool keeps_commits;
};

// A signal that is sent after so many steps of a run, and so many operations more.
struct Interruption {
  int signal = 0;
  size_t steps = 0;
  size_t operations = 0;
};

struct RecordedRun {
  Result result;
  Operations operations;
};

class JobSite {
 public:
  explicit JobSite(JobPlan plan);
  ~JobSite();

  std::filesystem::path root() const { return dir_ / "root"; }
  // What is there after one native run, and after another.
  const Listing& finished() const { return finished_; }
  const Listing& finished_twice() const { return finished_twice_; }

  // Both leave the root empty. The second mounts a new tmpfs there, if this process may.
  void empty() const;
  void replace_medium() const;
  // Later runs see another boot id.
  void reboot();
  // Those that --from may name now, without the latest.
  std::vector<uint64_t> earlier_commits() const;
  // `from` is 0 for the latest.
  RecordedRun record(const Interruption& interruption = {}, uint64_t from = 0) const;
  // Records only the steps.
  RecordedRun run() const;

 private:
  Command command(Arguments arguments) const;
  void lay_out() const;
  Listing run_natively() const;
  RecordedRun run_with(Arguments options, uint64_t from) const;

  JobPlan plan_;
  TempDir dir_{"/dev/shm"};
  uint32_t boots_ = 0;
  Listing finished_;
  Listing finished_twice_;
};

// Runs the recorder on a line of shell, in an empty directory.
Result record_script(const std::string& script);
// Whether a mount namespace and ptrace are to be had.
bool can_record_jobs();

}  // namespace nvtest
