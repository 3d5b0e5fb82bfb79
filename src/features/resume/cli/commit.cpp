// nvthreads commit: has a running job committed, and waits for that.
#include <unistd.h>

#include "cli/flags.h"
#include "cli/report.h"
#include "config/values.h"
#include "features/resume/cli/commands.h"
#include "os/json.h"

namespace nv::resume {
namespace {

constexpr Duration kPollingTime = 10ms;

// A job drops its locks in an exec, until the next program has started.
Sighting look_past_exec(const std::string& store) {
  Sighting seen(store);
  const auto is_settled = [&] {
    return seen.state != Sighting::kStopped || !seen.status || seen.status->activity.is_in_exec == 0;
  };
  for (const Duration deadline = os::now() + 10s; !is_settled() && os::now() < deadline;
       seen = Sighting(store))
    os::sleep_for(kPollingTime);
  return seen;
}

class Request {
 public:
  Request(std::string store, Duration patience, bool as_json)
      : store_(std::move(store)), patience_(patience), as_json_(as_json) {}

  int make() {
    Sighting seen = look_past_exec(store_);
    for (; seen.state == Sighting::kStarting; seen = look_past_exec(store_)) os::sleep_for(kPollingTime);
    if (seen.state == Sighting::kGone) return complain_of_no_job(store_);
    if (seen.state == Sighting::kStopped) return fail("is not running");
    if (!seen.status) return fail("cannot write its status, so its disk may be full");
    first_ = seen.status->activity;
    if (first_.run == 0) return fail("was started by an earlier release, which commits only by itself");
    file_.open((store_ + "/" + kStatusFile).c_str(), O_RDONLY);
    for (;; seen = look_past_exec(store_)) {
      if (const std::optional<int> outcome = follow(seen)) return *outcome;
      os::sleep_for(kPollingTime);
    }
  }

 private:
  int fail(const std::string& how) const {
    return cli::complain(cli::kFailed, "the job in " + store_ + " " + how);
  }

  int succeed(std::optional<uint64_t> commit) const {
    os::Json json;
    json.add("commit", commit, "finished", !commit);
    if (as_json_) std::cout << json.finish();
    if (!as_json_)
      std::cout << (commit ? "commit " + std::to_string(*commit) + " is durable\n"
                           : "the job has finished\n");
    return cli::kFine;
  }

  long ask_for(uint64_t attempt) const {
    const struct flock lock = lock_on(static_cast<off_t>(attempt), F_RDLCK);
    return file_.call(SYS_fcntl, F_OFD_SETLK, &lock);
  }

  // Returns the exit status, once there is one.
  std::optional<int> follow(const Sighting& seen) {
    if (seen.state == Sighting::kGone) {
      // On NFS, a lock brings what another node has written. A file that it has removed cannot be read.
      ask_for(wanted_ + 1);
      const std::optional<StatusFile> last = StatusFile::read(file_);
      if (last && last->activity.has_finished == 0) return fail("has lost its store");
      // There, the open file may have kept the job from removing the directory.
      file_.close();
      rmdir(store_.c_str());
      return succeed(std::nullopt);
    }
    const bool is_same_run = !seen.status || seen.status->activity.run == first_.run;
    if (is_same_run && seen.status && seen.status->activity.succeeded > first_.begun)
      return succeed(seen.status->activity.commit);
    if (!is_same_run || seen.state == Sighting::kStopped) return fail("has ended without that commit");
    if (!seen.status) return std::nullopt;
    const auto& [record, activity] = *seen.status;
    const std::string obstacle =
        record.obstacle[0] != '\0' ? cli::printable(record.obstacle.data()) : "a thread that does not pause";
    if (activity.is_blocked != 0) return fail("is committed no more: " + obstacle);
    if (activity.ended < wanted_) return std::nullopt;
    if (wanted_ != 0 && os::now() - start_ >= patience_)
      return fail("cannot be committed while it has " + obstacle);
    wanted_ = activity.begun + 1;
    const long result = ask_for(wanted_);
    return result == 0 ? std::nullopt
                       : std::optional(fail(os::Text::of("cannot be asked: ", os::Errno{result}).c_str()));
  }

  std::string store_;
  Duration patience_;
  bool as_json_;
  Duration start_ = os::now();
  os::File file_;
  Activity first_{};
  uint64_t wanted_ = 0;
};

}  // namespace

int commit_command(cli::Arguments arguments) {
  cli::Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {"wait"}, {"store"}})) return *status;
  Duration patience = config::Settings().wait;
  if (flags.has("wait") && !config::parse_seconds(flags.value("wait"), patience))
    return cli::complain_of_usage("--wait takes seconds, such as 0 or 2.5");
  return Request(flags.operand(0), patience, flags.has("json")).make();
}

}  // namespace nv::resume
