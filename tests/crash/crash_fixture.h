// Kills a workload at random moments. Each run audits what it recovered (see workload.h), and the fixture
// holds that against what the run before had been promised.
#pragma once

#include <sys/mman.h>
#include <random>
#include "crash/board.h"
#include "support/page_modes.h"
#include "support/process_tree.h"
#include "support/store_fixture.h"

namespace nvtest {

// The workload's program, the mode, the SYNC setting and the medium.
using CrashSetting = std::tuple<std::string, std::string, std::string, std::string>;

// A soak kills at work 1,000 times, and in recovery besides: with private or shared pages, over the four
// configurations of each workload; with tracked pages, over the two that each of six workloads has in a mode.
inline int kills_at_work(const std::string& policy) {
  constexpr size_t kFewest = 3;  // One of each kind.
  if (!soaking()) return policy == "tracked" ? kFewest : 2 * kFewest;
  return std::max(kFewest, share_of_soak(policy == "tracked" ? 84 : 250));
}

class SharedBoard {
 public:
  explicit SharedBoard(const std::filesystem::path& path) {
    write_file(path, std::string(sizeof(board), 0));
    const Descriptor file(or_throw(open(path.c_str(), O_RDWR | O_CLOEXEC), path));
    void* memory = mmap(nullptr, sizeof(board), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    or_throw(memory == MAP_FAILED ? -1 : 0, "mmap");
    board_ = static_cast<board*>(memory);
  }
  SharedBoard(const SharedBoard&) = delete;
  SharedBoard& operator=(const SharedBoard&) = delete;
  ~SharedBoard() { munmap(board_, sizeof(board)); }

  board& operator*() const { return *board_; }
  board* operator->() const { return board_; }
  uint64_t stage() const { return board_read(&board_->stage); }

  // How far one of the counts has advanced in this run, over all workers.
  uint64_t progress(uint64_t worker_report::*count) const {
    uint64_t steps = 0;
    for (const worker_report& worker : board_->workers)
      steps += board_read(&(worker.*count)) - worker.recovered;
    return steps;
  }

 private:
  board* board_;
};

class Crash : public StoreFixture, public testing::WithParamInterface<CrashSetting> {
 protected:
  Crash() {
    std::tie(workload_, mode_, sync_, medium_) = GetParam();
    pages_ = policy_of(mode_);
  }

  Command fresh_run(const Arguments& arguments) {
    *board_ = {};
    Command command = program({workload_, dir_ / "board"});
    for (const std::string& argument : arguments) command.arg(argument);
    return command.env(settings_of(mode_))
        .env({{"NVTHREADS_SYNC", sync_},
              {"NVTHREADS_LOG_SIZE", "64K"},
              {"NVTHREADS_INTERVAL", "0.005"},
              {"PMEM_IS_PMEM_FORCE", medium_ == "pmem" ? "1" : "0"}});
  }

  uint64_t random_below(uint64_t limit) { return random_() % limit; }

  void kill_at_work(bool with_nvsync, bool one_worker, bool await_promise) {
    Process process = fresh_run({"work", "1000000000", with_nvsync ? "40" : "0"}).start();
    const uint64_t steps = 1 + random_below(pages_ == "tracked" ? 300 : 600);
    const auto promise = with_nvsync ? &worker_report::acknowledged : &worker_report::settled;
    std::vector<pid_t> workers;
    const auto is_ripe = [&] {
      if (board_.stage() != STAGE_WORKING || board_.progress(&worker_report::ended) < steps) return false;
      if (await_promise && board_.progress(promise) == 0) return false;
      return !one_worker || (workers = workers_of(process.pid())).size() >= WORKERS;
    };
    ASSERT_TRUE(eventually([&] { return is_ripe() || !process.running(); })) << "it hangs " << process.err();
    ASSERT_TRUE(process.running()) << process.wait();

    // This waits for nothing: it moves the kill away from the step that the test has just seen.
    std::this_thread::sleep_for(std::chrono::microseconds(random_below(3000)));
    ASSERT_TRUE(send_signal(one_worker ? workers[random_below(workers.size())] : process.pid(), SIGKILL));
    ASSERT_TRUE(was_killed(process.wait()));
    ASSERT_THAT(process.left_behind(), testing::IsEmpty());

    check_what_was_recovered();
    if (board_.progress(promise) > 0) ++(with_nvsync ? kills_after_nvsync_ : kills_after_settling_);
    previous_ = *board_;
    const std::string report = inspect();  // Fails unless the allocator's metadata is sound.
    EXPECT_EQ(json_string(report, "state"), "crashed");
    inspected_blocks_ = json_integer(report, "blocks");
  }

  // Aims within the time that opening took last. If the store was open first, it aims earlier.
  void kill_in_recovery() {
    uint64_t window_ns = previous_->opening_ns + 1;
    for (int attempt = 0; attempt < 20; attempt++) {
      ASSERT_TRUE(was_killed(fresh_run({"die", std::to_string(1 + random_below(window_ns))}).run()));
      if (board_.stage() == STAGE_OPEN) window_ns = window_ns / 2 + 1;
      if (board_.stage() != STAGE_OPENING) continue;
      kills_in_recovery_++;
      return;
    }
  }

  void check_what_was_recovered() {
    EXPECT_EQ(board_->crashed != 0, previous_.has_value());
    if (!previous_) return;
    EXPECT_LE(board_->blocks + leaked_, inspected_blocks_) << "a reachable block is not allocated";
    EXPECT_GE(board_->blocks + leaked_ + board_->traits.most_leaked, inspected_blocks_)
        << "blocks have leaked";
    leaked_ = inspected_blocks_ - board_->blocks;
    for (int w = 0; w < WORKERS; w++) {
      SCOPED_TRACE("worker " + std::to_string(w));
      const worker_report& before = previous_->workers[w];
      const uint64_t recovered = board_->workers[w].recovered;
      EXPECT_LE(recovered, before.begun) << "steps appeared that were never made";
      EXPECT_GE(recovered, before.acknowledged) << "steps are missing that nvsync() acknowledged";
      if (pages_ == "shared" || board_->traits.is_lock_free != 0) continue;
      EXPECT_GE(recovered, board_->traits.is_independent != 0 ? before.ended : before.settled)
          << "steps are missing that depended on no open region";
    }
  }

  // Also shows that the configuration was the one asked for, and that a run as short as these truncates.
  void finish_cleanly() {
    const std::string statistics = statistics_of(fresh_run({"work", "300", "40"}));
    check_what_was_recovered();
    EXPECT_EQ(json_string(statistics, "pages"), pages_);
    EXPECT_EQ(json_string(statistics, "medium"), medium_);
    EXPECT_EQ(json_integer(statistics, "races"), 0);
    EXPECT_GT(json_integer(statistics, "truncations"), 0);

    const board finished = *board_;
    const uint64_t blocks = json_integer(inspect(), "blocks");
    ASSERT_TRUE(ran_quietly(fresh_run({"work", "0", "0"}).run()));
    EXPECT_FALSE(board_->crashed);
    EXPECT_EQ(board_->blocks + leaked_, blocks);
    for (int w = 0; w < WORKERS; w++) EXPECT_EQ(board_->workers[w].recovered, finished.workers[w].ended);
  }

  std::string workload_, mode_, pages_, sync_, medium_;
  const SharedBoard board_{dir_ / "board"};
  std::mt19937_64 random_;
  std::optional<board> previous_;
  uint64_t inspected_blocks_ = 0;
  uint64_t leaked_ = 0;  // By all the kills so far.
  int kills_after_nvsync_ = 0;
  int kills_after_settling_ = 0;  // In runs with no nvsync(), which would make the promise a weaker one.
  int kills_in_recovery_ = 0;
};

inline std::string name_of_setting(const testing::TestParamInfo<CrashSetting>& info) {
  const auto& [workload, mode, sync, medium] = info.param;
  return std::filesystem::path(workload).filename().string() + "_" + mode + "_" + sync + "_" + medium;
}

}  // namespace nvtest
