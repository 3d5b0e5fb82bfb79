#include "features/resume/job.h"

#include <unistd.h>

#include "features/resume/paths.h"
#include "features/resume/status_record.h"
#include "os/futex.h"
#include "os/immortal.h"

namespace nv::resume {
namespace {

struct PublishedStatus {
  os::Immortal<os::File> file;
  os::Lock lock;
  std::atomic<Duration> quiet_since{};
  std::array<std::atomic<uint64_t>, 32> reported{};  // The sums of the obstacles that have been warned of.

  void forget_file() {
    file->forget();
    lock.reset();
  }
};
NV_SHARED_STATE(PublishedStatus, published, /*fork=*/os::kKept, /*resume=*/&PublishedStatus::forget_file);

void set_line(StatusRecord::Line& line, std::string_view text) {
  line = {};
  std::ranges::copy(os::before(text, line.size() - 1), line.begin());
}

// The lock's holder may have been killed.
template <class Change>
void update_status(Change change) {
  const bool has_lock = published.lock.try_lock_for(100ms);
  StatusFile status = StatusFile::read(*published.file).value_or(StatusFile{});
  auto& [record, activity] = status;
  set_line(record.command, job.identity.command.view());
  activity.run = job.run;
  // Whoever reads that an attempt has ended must find its success too.
  activity.ended = job.attempts.ended;
  activity.succeeded = job.attempts.succeeded;
  activity.begun = job.attempts.begun;
  change(status);
  record.sum = checksum_of(record);
  activity.sum = checksum_of(activity);
  published.file->write_at(&status, sizeof status, 0);
  // NFS sends a file's writes to the server before any unlock, even of nothing.
  const struct flock nothing = lock_on(kClaimedByte, F_UNLCK);
  published.file->call(SYS_fcntl, F_OFD_SETLK, &nothing);
  if (has_lock) published.lock.unlock();
}

void warn_of_block(std::string_view what) {
  os::warn(what, ", so the job is committed no more, and another run would start from before this");
}

os::Text describe_age(Duration age) {
  const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(std::max(age, 0ns)).count();
  if (seconds < 120) return os::Text::of(seconds, " s");
  return seconds < 7200 ? os::Text::of(seconds / 60, " min") : os::Text::of(seconds / 3600, " h");
}

}  // namespace

void open_status(bool is_new) {
  published.file->open(os::Text::of(settings->store, "/", kStatusFile).c_str(),
                       O_RDWR | O_CREAT | (is_new ? O_TRUNC : 0), 0600);
  const bool is_resumed = !is_new && job.run == 0;
  if (job.run == 0) job.run = os::read_clock(CLOCK_REALTIME).count();
  update_status([&](StatusFile& status) {
    status.activity.has_finished = status.activity.is_in_exec = 0;
    if (!is_resumed) return;
    // A power failure may have lost the news of that commit.
    status.record.committed_at = job.committed_at.count();
    if (std::exchange(status.activity.commit, job.epoch) != job.epoch) status.activity.figures = {};
  });
  clear_obstacle();
  const struct flock running = lock_on(kRunningByte, F_WRLCK);
  published.file->call(SYS_fcntl, F_OFD_SETLK, &running);
}

void publish_obstacle(std::string_view what) {
  update_status([&](StatusFile& status) {
    set_line(status.record.obstacle, what);
    status.activity.is_blocked = job.is_blocked ? 1 : 0;
  });
}

void clear_obstacle() {
  if (!job.is_blocked) publish_obstacle("");
}

void withdraw_obstacle(std::string_view what) {
  update_status([&](StatusFile& status) {
    if (status.record.obstacle.data() == what) status.record.obstacle = {};
  });
}

void publish_commit(const CommitFigures& figures) {
  update_status([&](StatusFile& status) {
    status.activity.commit = job.epoch;
    status.activity.figures = figures;
    status.record.committed_at = job.committed_at.count();
    status.record.has_used_output = std::ranges::any_of(job.inherited, [](const Given& given) {
      return given.kind == Given::kFile && given.number == STDOUT_FILENO && given.is_used;
    });
  });
}

void publish_attempts() {
  update_status([](StatusFile& /*status*/) {});
}

bool is_attempt_requested(uint64_t number) {
  struct flock lock = lock_on(static_cast<off_t>(number), F_WRLCK);
  return published.file->call(SYS_fcntl, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void publish_exec(bool is_under_way) {
  update_status([&](StatusFile& status) { status.activity.is_in_exec = is_under_way ? 1 : 0; });
}

void publish_finish() {
  update_status([](StatusFile& status) { status.activity.has_finished = 1; });
}

bool publish_failure(int status) {
  bool is_repeated = false;
  update_status(
      [&](StatusFile& file) { is_repeated = std::exchange(file.record.failure, status) == status; });
  return is_repeated;
}

void report_obstacle(const os::Text& what) {
  if (job.is_blocked) return;
  publish_obstacle(what.view());
  const uint64_t sum = sum_of(what.view());
  for (std::atomic<uint64_t>& entry : published.reported) {
    uint64_t found = 0;
    if (entry.compare_exchange_strong(found, sum))
      os::warn(what, " cannot be resumed, so the job is not committed while that lasts");
    if (found == 0 || found == sum) return;
  }
}

void block(const os::Text& what) {
  if (!job.is_blocked) block_aloud(what);
}

void block_aloud(const os::Text& what) {
  job.is_blocked = true;
  if (job.is_over) return;
  publish_obstacle(what.view());
  warn_of_block(what.view());
}

void block_quietly(const os::Text& what) {
  if (job.is_blocked.exchange(true)) return;
  publish_obstacle(what.view());
  published.quiet_since = os::now();
}

void report_quiet_block() {
  constexpr Duration kTimeToEnd = 10s;
  if (published.quiet_since.load() == 0ns || os::now() < published.quiet_since.load() + kTimeToEnd) return;
  published.quiet_since = 0ns;
  if (const auto status = StatusFile::read(*published.file)) warn_of_block(status->record.obstacle.data());
}

void announce_resuming(const os::Text& command, Duration committed_at) {
  constexpr size_t kLongest = 200;
  std::array<char, kLongest + 1> line{};
  std::ranges::replace_copy_if(
      os::before(command.view(), kLongest), line.begin(), [](unsigned char each) { return each < ' '; }, ' ');
  const time_t seconds = os::to_timespec(committed_at).tv_sec;
  tm parts{};
  std::array<char, 64> when{};
  static_cast<void>(std::strftime(when.data(), when.size(), "%F %T %Z", localtime_r(&seconds, &parts)));
  os::warn("resuming ", line.data(), command.view().size() > kLongest ? "..." : "", " from its commit of ",
           when.data(), ", ", describe_age(os::read_clock(CLOCK_REALTIME) - committed_at), " ago");
}

}  // namespace nv::resume
