// The example's server takes writes while its auditor reads, and snapshots are taken, removed and restored.
// Any of them is killed at random. Each state that anyone sees must hold the books' invariant.
#include <random>
#include <set>
#include <sstream>

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class ReadersAndKills : public StoreFixture {
 protected:
  ReadersAndKills() {
    std::string requests;
    for (int i = 0; i < 20000; ++i)
      requests += account() + " " + account() + " " + std::to_string(1 + random_below(3)) + "\n";
    write_file(dir_ / "requests", requests);
  }

  uint64_t random_below(uint64_t limit) { return random_() % limit; }

  // Half of the names need a block of their own.
  std::string account() {
    const uint64_t number = random_below(6000);
    return std::string(number % 2 * 30, 'x') + std::to_string(number);
  }

  // This waits for nothing: it moves a kill away from the step that the test has just seen.
  void drift(std::chrono::microseconds most) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_below(most.count() + 1)));
  }

  // Returns the number of transfers in the last state. They never fall.
  long check_states(const std::string& audits) {
    long last = 0;
    std::istringstream lines(audits.substr(0, audits.rfind('\n') + 1));
    for (std::string line; std::getline(lines, line); states_.insert(line)) {
      EXPECT_THAT(line, testing::EndsWith("(right)"));
      EXPECT_GE(std::stol(line), std::exchange(last, std::stol(line)));
    }
    return last;
  }

  // Its input never ends.
  void start_server() {
    if (reader_) seen_ = std::max(seen_, check_states(reader_->out()));
    server_.emplace(Command(dir_, {"bash", "-c", "exec \"$0\" < <(while cat requests; do :; done 2>&-)",
                                   example_path("ledger")})
                        .env({{"NVTHREADS_STORE", store_}, {"NVTHREADS_LOG_SIZE", "64K"}})
                        .start());
  }

  // Returns the line for the state that it has recovered.
  std::string await_server() {
    EXPECT_TRUE(server_->wait_for_output("\n")) << server_->err();
    EXPECT_GE(check_states(server_->out()), seen_) << "a reader has seen what recovery has lost";
    return server_->out();
  }

  void start_reader() {
    reader_.emplace(example("ledger").arg("1000000000").env("NVTHREADS_READ_ONLY", "1").start());
  }

  // Until it has seen one state more.
  void await_reader() {
    const size_t printed = reader_->out().size();
    ASSERT_TRUE(eventually([&] { return reader_->out().size() > printed || !reader_->running(); }));
  }

  void kill(std::optional<Process>& victim) {
    victim->signal(SIGKILL);
    const Result result = victim->wait();
    EXPECT_TRUE(was_killed(result));
    EXPECT_EQ(result.err, "");
    seen_ = std::max(seen_, check_states(result.out));
    victim.reset();
    ++kills_;
  }

  // Now and then, the next one is killed too, as it opens the store.
  template <class Start>
  void replace(std::optional<Process>& victim, Start start) {
    drift(std::chrono::milliseconds(15));
    kill(victim);
    for (start(); random_below(4) == 0; start()) {
      drift(std::chrono::milliseconds(15));
      kill(victim);
    }
  }

  // Aims within the time that the last whole run of its kind took. Returns whether it ran to its end.
  bool run_or_kill(const Arguments& arguments) {
    std::chrono::microseconds& took = durations_[arguments[0] + arguments[1]];
    const auto start = std::chrono::steady_clock::now();
    Process command = tool(arguments).start();
    const bool is_spared = took.count() == 0 || random_below(2) == 0;
    if (!is_spared) {
      drift(took);
      command.signal(SIGKILL);
    }
    const Result result = command.wait();
    if (is_spared)
      took = std::chrono::ceil<std::chrono::microseconds>(std::chrono::steady_clock::now() - start);
    EXPECT_TRUE(result.ok() || result.signal == SIGKILL) << result;
    killed_commands_ += result.ok() ? 0 : 1;
    return result.ok();
  }

  // A snapshot never changes, and comes and goes only by a command.
  void check_snapshots(const std::string& in_doubt = "") {
    const std::string list = output_of(tool({"snapshots", "--json", store_}));
    std::map<std::string, std::string> found;
    for (size_t i = 0; i < json_size(list, "snapshots"); ++i) {
      const std::string name = json_string(list, "snapshots/" + std::to_string(i) + "/name");
      found[name] = output_of(example("ledger").env("NVTHREADS_SNAPSHOT", name));
      check_states(found[name]);
    }
    for (const auto& [name, state] : snapshots_) {
      if (name == in_doubt && !found.contains(name)) continue;
      EXPECT_EQ(found[name], state) << name;
    }
    snapshots_ = found;
  }

  std::string any_snapshot() { return std::next(snapshots_.begin(), random_below(snapshots_.size()))->first; }

  void take_snapshot() {
    const std::string name = "s" + std::to_string(++names_);
    const bool is_taken = run_or_kill({"snapshot", store_, name});
    check_snapshots();
    EXPECT_TRUE(!is_taken || snapshots_.contains(name));
  }

  void remove_snapshot() {
    const std::string name = any_snapshot();
    const bool is_removed = run_or_kill({"snapshot", "--remove", store_, name});
    check_snapshots(name);
    EXPECT_FALSE(is_removed && snapshots_.contains(name));
  }

  // A reader would see the transfers fall, so there is none.
  void restore() {
    kill(server_);
    kill(reader_);
    const std::string name = any_snapshot();
    const std::string left = output_of(example("ledger").env("NVTHREADS_READ_ONLY", "1"));
    const bool is_restored = run_or_kill({"restore", store_, name});
    seen_ = 0;
    start_server();
    const std::string state = await_server();
    EXPECT_TRUE(state == snapshots_[name] || (state == left && !is_restored)) << state;
    start_reader();
    check_snapshots();
    const auto has_what_was_left = [&](const auto& snapshot) { return snapshot.second == left; };
    EXPECT_TRUE(state == left || std::ranges::any_of(snapshots_, has_what_was_left))
        << "it has lost " << left;
    ++restores_;
  }

  std::mt19937_64 random_;
  std::optional<Process> server_;
  std::optional<Process> reader_;
  std::map<std::string, std::string> snapshots_;  // The audit of each.
  std::map<std::string, std::chrono::microseconds> durations_;
  long seen_ = 0;     // The most transfers that any state has had.
  size_t kills_ = 0;  // Of the server and the reader.
  size_t killed_commands_ = 0;
  size_t restores_ = 0;
  std::set<std::string> states_;
  size_t names_ = 0;
};

TEST_F(ReadersAndKills, EveryStateThatIsSeenHoldsTheInvariant) {
  start_server();
  await_server();
  start_reader();
  for (size_t round = 1; kills_ < (soaking() ? share_of_soak(1000) : 24) || restores_ == 0; ++round) {
    ASSERT_FALSE(HasFailure()) << "in round " << round - 1;
    await_reader();
    if (random_below(2) == 0) {
      replace(server_, [&] { start_server(); });
      await_server();
    } else {
      replace(reader_, [&] { start_reader(); });
    }
    if (round % 8 == 0 && !snapshots_.empty()) {
      restore();
    } else if (round % 2 == 0) {
      snapshots_.size() > 1 + random_below(2) ? remove_snapshot() : take_snapshot();
    }
  }
  kill(server_);
  kill(reader_);
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
  std::printf("%zu kills of the server or the reader, %zu of commands, %zu restores, %zu states\n", kills_,
              killed_commands_, restores_, states_.size());
}

}  // namespace
}  // namespace nvtest
