// Damage at random places of either mirror, while the program is stopped and while it runs, loses nothing.
#include <fstream>
#include <random>
#include <thread>

#include "replica/replicated.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

// The page policy, the medium, and whether the program is running.
using Circumstances = std::tuple<std::string, std::string, bool>;

class ReplicaInjection : public Replicated, public testing::WithParamInterface<Circumstances> {
 protected:
  // Nothing can mend a place that is damaged on both mirrors. So in each round every block of a file belongs
  // to one mirror, and only a file that belongs wholly to one can be lost. Records of the log lie across
  // blocks.
  bool inject(uint64_t round) {
    constexpr const char* kFiles[] = {"superblock", "log",   "log",        "log",      "held.0",
                                      "held.1",     "spans", "spans.sums", "names",    "names.sums",
                                      "heap",       "heap",  "heap",       "heap.sums"};
    const std::string name = kFiles[random_() % std::size(kFiles)];
    const auto dice = [&](size_t unit) {
      return std::hash<std::string>()(name + std::to_string(round) + "/" + std::to_string(unit)) >> 8;
    };
    const bool is_whole = dice(SIZE_MAX) % 3 == 0 || name == "superblock" || name.starts_with("held");
    const std::string bytes = contents_of(mirrors_[dice(0) % 2] / name);
    const size_t used = bytes.find_last_not_of('\0') + 1;
    if (used == 0) return false;
    const size_t offset = random_() % used;
    const fs::path path = mirrors_[dice(is_whole ? 0 : offset / (name == "log" ? kMiB : 4096)) % 2] / name;
    std::error_code missing;
    if (file_size(path, missing) <= offset || missing) return false;
    std::string block(std::min<size_t>(4096, bytes.size() - offset / 4096 * 4096), 0);
    const uint64_t kind = random_() % (is_whole ? 5 : 3);
    if (kind == 0)
      overwrite(path, offset, std::string(1, static_cast<char>(bytes[offset] ^ 1 << random_() % 8)));
    if (kind == 1) std::ranges::generate(block, [&] { return static_cast<char>(random_()); });
    if (kind == 1 || kind == 2) overwrite(path, offset / 4096 * 4096, block);
    if (kind == 3) resize_file(path, offset, missing);
    if (kind == 4) fs::remove(path);
    constexpr const char* kKinds[] = {"flipped", "scrambled", "zeroed", "cut", "removed"};
    story_ += std::string(kKinds[kind]) + " " + path.string() + " at " + std::to_string(offset) + "\n";
    return true;
  }

  // The log's reserved blocks are of no interest.
  static std::string contents_of(const fs::path& path) {
    std::string bytes(2 * kMiB, 0);
    std::ifstream stream(path, std::ios::binary);
    bytes.resize(stream.read(bytes.data(), std::ssize(bytes)).gcount());
    return bytes;
  }

  void inject_some(uint64_t round, std::chrono::microseconds pause) {
    for (int done = 0; done < kInEachRound; done += inject(round) ? 1 : 0) std::this_thread::sleep_for(pause);
  }

  static constexpr int kInEachRound = 10;
  std::mt19937_64 random_{std::hash<std::string>()(testing::PrintToString(GetParam()))};
  std::string story_;
};

TEST_P(ReplicaInjection, LosesNothing) {
  const auto [pages, medium, running] = GetParam();
  settings_.insert({{"NVTHREADS_PAGES", pages}, {"PMEM_IS_PMEM_FORCE", medium == "pmem" ? "1" : "0"}});
  // Six configurations make 1,500 while stopped, and as many while running.
  const int rounds = soaking() ? 25 : 1;
  long repairs = 0;
  ASSERT_TRUE(ran_quietly(ledger({"500"}).run()));
  for (int round = 0; round < rounds; ++round) {
    story_.clear();
    settings_["NVTHREADS_LOG_SIZE"] = random_() % 4 == 0 ? "64M" : "64K";
    const bool crashes = round % 3 != 1;
    const bool stalls = pages != "shared" && crashes;
    Process process = ledger({stalls ? "stall" : "", "400", "sync", "-"}).piped_stdin().start();
    ASSERT_TRUE(process.wait_for_output("\n")) << process.err();
    process.write_input(running ? "churn\n" : "300 sync 50 sync\n");
    if (running) inject_some(random_(), std::chrono::microseconds(random_() % 10000));
    ASSERT_TRUE(process.running()) << story_ << process.wait();
    process.write_input(crashes ? "verify sync crash\n" : "verify sync\n");
    process.close_input();
    const Result result = process.wait();
    ASSERT_TRUE(crashes ? result.signal == SIGKILL : result.ok()) << story_ << result;
    if (!running) inject_some(random_(), {});
    SCOPED_TRACE(story_ + result.err);
    const Result reopened = ledger({"verify"}).run();
    ASSERT_TRUE(reopened.ok()) << reopened;
    ASSERT_EQ(last_step(reopened.out), last_step(result.out));
    const Result scrubbed = on_pair({"check", "--repair", "--json"}).run();
    ASSERT_TRUE(scrubbed.ok() && json_size(scrubbed.out, "findings") == 0) << scrubbed;
    ASSERT_TRUE(ran_quietly(on_pair({"check"}).run()));
    repairs += std::ranges::count(result.err + reopened.err + scrubbed.err, '\n');
    if (round + 1 == rounds) expect_both_have(last_step(result.out));
  }
  EXPECT_GT(repairs, 0);
  if (soaking())
    std::cout << "note: " << pages << ' ' << medium << (running ? " running: " : " stopped: ")
              << rounds * kInEachRound << " injections, " << repairs << " reports of repairs\n";
}

std::vector<Circumstances> circumstances() {
  if (!soaking())
    return {{"tracked", "file", false},
            {"tracked", "file", true},
            {"private", "file", true},
            {"shared", "file", true}};
  std::vector<Circumstances> all;
  for (const char* pages : {"tracked", "private", "shared"}) {
    for (int bits = 0; bits < 4; ++bits)
      all.emplace_back(pages, (bits & 2) == 0 ? "file" : "pmem", (bits & 1) != 0);
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(, ReplicaInjection, testing::ValuesIn(circumstances()), [](const auto& info) {
  return std::get<0>(info.param) + "_" + std::get<1>(info.param) +
         (std::get<2>(info.param) ? "_running" : "_stopped");
});

}  // namespace
}  // namespace nvtest
