// nvthreads status: how a job stands.
#include <filesystem>

#include "cli/flags.h"
#include "cli/report.h"
#include "features/resume/cli/commands.h"
#include "features/resume/kept/kept_record.h"
#include "os/files/opened.h"
#include "store/format.h"

namespace nv::resume {
namespace {

bool is_locked(const std::string& store, const char* name, off_t byte) {
  const std::string path = store + "/" + name;
  struct flock lock = lock_on(byte, F_RDLCK);
  const long result =
      os::Opened(os::Text::of(path), O_RDONLY | O_NONBLOCK).call(SYS_fcntl, F_OFD_GETLK, &lock);
  if (result == -ENOENT || result == -ENOTDIR || result == -ESTALE) return false;
  if (result != 0) throw std::system_error(static_cast<int>(-result), std::generic_category(), path);
  return lock.l_type != F_UNLCK;
}

double in_seconds(int64_t nanoseconds) {
  return std::chrono::duration<double>(Duration(nanoseconds)).count();
}

const char* name_of(Sighting::State state) {
  return state == Sighting::kRunning ? "running" : state == Sighting::kStarting ? "starting" : "not running";
}

std::vector<KeptHead> kept_in(const std::string& store) {
  os::ScopedArray<uint64_t> numbers;
  list_kept(store, numbers);
  std::vector<KeptHead> kept;
  for (const uint64_t number : numbers) {
    if (const auto head = KeptHead::read(os::Opened(kept_path(store, number, kMapEnding), O_RDONLY)))
      kept.push_back(*head);
  }
  return kept;
}

void print_as_json(Sighting::State state, const StatusFile& status, const std::vector<KeptHead>& kept) {
  const auto& [record, activity] = status;
  os::Json json;
  json.add("state", name_of(state), "command", record.command.data(), "obstacle", record.obstacle.data(),
           "blocked", activity.is_blocked != 0, "failure", record.failure);
  if (record.committed_at != 0) json.add("commit_age", cli::seconds_since(record.committed_at));
  if (activity.commit != 0) json.add("commit", activity.commit);
  if (const CommitFigures& figures = activity.figures; figures.memory_bytes != 0) {
    json.add("commit_bytes", figures.written_bytes, "memory_bytes", figures.memory_bytes, "commit_pause",
             in_seconds(figures.pause.count()));
  }
  json.add_objects("kept", kept, [&](const KeptHead& each) {
    json.add("commit", each.number, "age", cli::seconds_since(each.committed_at));
  });
  std::cout << json.finish();
}

void print_for_people(Sighting::State state, const StatusFile& status, const std::vector<KeptHead>& kept) {
  const auto& [record, activity] = status;
  std::cout << "state    " << name_of(state) << '\n';
  for (const KeptHead& each : kept)
    std::cout << "kept     " << each.number << ", " << cli::seconds_since(each.committed_at) << " s ago\n";
  if (record.command[0] == '\0') return;
  std::cout << "command  " << cli::printable(record.command.data()) << "\ncommit   ";
  if (activity.commit != 0) std::cout << activity.commit << ", ";
  if (record.committed_at == 0) std::cout << "none yet\n";
  if (record.committed_at != 0) std::cout << cli::seconds_since(record.committed_at) << " s ago\n";
  if (const CommitFigures& figures = activity.figures; figures.memory_bytes != 0) {
    std::cout << "size     " << cli::human_size(figures.written_bytes) << " written, of "
              << cli::human_size(figures.memory_bytes) << "\npause    "
              << static_cast<double>(figures.pause / 10us) / 100 << " ms\n";
  }
  if (record.obstacle[0] != '\0') {
    std::cout << "obstacle " << cli::printable(record.obstacle.data())
              << (activity.is_blocked != 0 ? "; no more commits in this run\n" : "\n");
  }
  if (record.failure != 0) std::cout << "failure  a run has ended with status " << record.failure << '\n';
}

}  // namespace

Sighting::Sighting(const std::string& store)
    : state(is_locked(store, kStatusFile, kRunningByte)                           ? kRunning
            : is_locked(store, store::name_of(store::FileId::kLog), kClaimedByte) ? kStarting
                                                                                  : kStopped) {
  const auto has = [&](const char* name) {
    return std::filesystem::exists(std::filesystem::symlink_status(store + "/" + name));
  };
  // A read can overlap a write.
  os::poll_until([&] { return (status = StatusFile::of_store(store)) || state != kRunning; }, 200ms);
  if (has(kFinishedLink) || (state == kStopped && !has(kLibraryFile))) state = kGone;
  // An earlier release takes only the claim.
  if (state == kStarting && status && status->activity.run == 0) state = kRunning;
}

int complain_of_no_job(const std::string& store) {
  return cli::complain(cli::kFailed,
                       std::filesystem::exists(store)
                           ? store + " holds no job"
                           : "there is no store " + store + "; a job that finishes removes its own");
}

int status_command(cli::Arguments arguments) {
  cli::Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {}, {"store"}})) return *status;
  const Sighting seen(flags.operand(0));
  if (seen.state == Sighting::kGone) return complain_of_no_job(flags.operand(0));
  const StatusFile status = seen.status.value_or(StatusFile{});
  (flags.has("json") ? print_as_json : print_for_people)(seen.state, status, kept_in(flags.operand(0)));
  return seen.state == Sighting::kRunning && status.activity.is_blocked != 0 ? cli::kFailed : cli::kFine;
}

}  // namespace nv::resume
