// The lanes of a log on persistent memory: what recovery, truncation and a reader make of them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>
#include <memory>
#include <random>
#include <thread>

#include "store/checksum.h"
#include "store/snapshot.h"
#include "store/store.h"
#include "support/files.h"

namespace nv::store {
namespace {

constexpr PageIndex kLanesPage = page_of(kAreas[kHeapArea].range.begin);

class LanesTest : public testing::Test {
 protected:
  static constexpr size_t kMappingSize = 256 * kMiB;

  struct Tolerant final : Salvager {
    void restart() override {}
    void found(Damage /*damage*/, const Error& /*error*/) override { ++findings; }
    int findings = 0;
  };

  void SetUp() override {
    setenv("PMEM_IS_PMEM_FORCE", "1", 1);
    ASSERT_TRUE(medium_.open((dir_ / "").c_str(), {}, error_) && open()) << message();
  }
  void TearDown() override {
    unsetenv("PMEM_IS_PMEM_FORCE");
    munmap(mapping_, kMappingSize);
  }

  // Dropping a store without finish() is a crash.
  bool open() {
    store_.reset();
    store_ = std::make_unique<Store>();
    OpenOptions options;
    options.medium = &medium_;
    options.user.persists = Persists::kNamed;
    return store_->open((dir_ / "store").c_str(), options, error_) &&
           store_->start(ByteRange::sized(address_of(mapping_), kMappingSize), true, error_) &&
           log().map() == 0;
  }

  LogWriter& log() const { return store_->log(); }

  // Sets the first word of a page. Returns the record's position if it went to a lane.
  std::optional<Lsn> commit(size_t thread, PageIndex page, uint64_t value) const {
    alignas(kLineSize) std::byte buffer[Lane::room_for(kMaxChangeSize)];
    const size_t size = encode_write(buffer + sizeof(Record), kLanesPage + page, {value}, 1, {0xff}).size;
    // A thread asks for more room than it needs.
    if (Lane* lane = log().lock_lane(thread, Lane::room_for(12 * size))) {
      const Lsn position = lane->next();
      lane->append(buffer, size, lane->take_time());
      lane->make_durable();
      lane->unlock();
      return position;
    }
    const std::span changes(buffer + sizeof(Record), size);
    log().append(RecordKind::kChanges, {}, {changes, checksum(changes)});
    log().note_commit(true, log_limit_);
    log().unlock();
    return std::nullopt;
  }

  void open_lanes() const {
    for (int turn = 0; !commit(0, 9, 1); ++turn) ASSERT_LT(turn, 100);
    ASSERT_TRUE(commit(1, 9, 1));
  }

  void commit_with_lock() const {
    const os::Locked locked(log());
    log().append(RecordKind::kChanges, {}, {{}, checksum({})});
  }

  uint64_t in_image(PageIndex page) {
    Page contents{};
    EXPECT_TRUE(store_->image().read_verified(kLanesPage + page, {&contents, 1}, error_)) << message();
    return contents[0];
  }

  // The first two pages.
  std::array<uint64_t, 2> in_snapshot(Salvager* salvager = nullptr) {
    Snapshot snapshot;
    Page pages[2] = {};
    uint64_t sums[2] = {};
    bool intact[2] = {};
    EXPECT_TRUE(snapshot.open((dir_ / "store").c_str(), error_, salvager) &&
                snapshot.read(kLanesPage, pages, sums, intact, error_))
        << message();
    return {pages[0][0], pages[1][0]};
  }

  // In the first segment.
  void damage(Lsn record) const { static_cast<std::byte*>(mapping_)[record.bytes + 40] ^= std::byte{1}; }

  // Recovery refuses the store, and a repair would keep those two words.
  void expect_damage(std::array<uint64_t, 2> kept) {
    EXPECT_FALSE(open());
    EXPECT_THAT(message(), testing::HasSubstr("log is damaged"));
    Tolerant tolerant;
    EXPECT_EQ(in_snapshot(&tolerant), kept);
    EXPECT_EQ(tolerant.findings, 1);
  }

  std::string message() const { return error_.message.c_str(); }

  nvtest::TempDir dir_;
  void* mapping_ = mmap(nullptr, kMappingSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  SimulatedMedium medium_;
  std::unique_ptr<Store> store_;
  size_t log_limit_ = 64 * kMiB;
  Error error_;
};

TEST_F(LanesTest, NoneOpensWhileTheLockIsOftenNeeded) {
  for (int turn = 0; turn < 1000; ++turn) {
    ASSERT_FALSE(commit(turn % 2, 0, turn));
    if (turn % 10 == 0) commit_with_lock();
  }
}

TEST_F(LanesTest, ALaneThatWasAloneTakesItsTurnOnceAnotherOpens) {
  for (int turn = 0; turn < 1000; ++turn) commit(0, 0, 1);
  commit(1, 0, 2);
  commit(1, 1, 2);
  commit(0, 1, 3);
  EXPECT_THAT(in_snapshot(), testing::ElementsAre(2, 3));
}

TEST_F(LanesTest, ThreadsThatTakeTurnsSeldomMoveTheTail) {
  open_lanes();
  int moves = 0;
  for (int turn = 0; turn < 20'000; ++turn) {
    const Lsn tail = log().tail();
    const uint64_t progress = log().progress();
    ASSERT_TRUE(commit(turn % 2, 0, turn));
    ASSERT_GT(log().progress(), progress);
    moves += log().tail() != tail ? 1 : 0;
  }
  EXPECT_LT(moves, 50);
}

// Some of the threads share a lane.
TEST_F(LanesTest, RandomLogsRecoverTheLastValueOfEachWord) {
  std::mt19937_64 random(1);
  std::array<uint64_t, 8> expected{};
  for (int run = 0; run < 12; ++run) {
    log_limit_ = run % 2 == 0 ? 64 * kKiB : 8 * kMiB;
    const size_t threads = run % 3 == 0 ? 300 : 2 + random() % 4;
    for (size_t left = random() % 30'000; left > 0; --left) {
      const PageIndex page = random() % expected.size();
      commit(random() % threads, page, expected[page] = random());
      if (random() % 3000 == 0) commit_with_lock();
      if (random() % 3000 == 0) const os::Locked closes_lanes(log());
      if (random() % 3000 != 0) continue;
      ASSERT_TRUE(store_->truncate(error_)) << message();
      ASSERT_LT(log().size(), log_limit_ / 2);
    }
    ASSERT_TRUE(open()) << message();
    for (PageIndex page = 0; page < expected.size(); ++page) ASSERT_EQ(in_image(page), expected[page]);
  }
}

TEST_F(LanesTest, ATornEndOfOneLaneIsNormalAndCostsNoOtherLaneAnything) {
  open_lanes();
  commit(0, 0, 1);
  damage(commit(0, 0, 2).value());
  commit(1, 1, 3);
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), 1U);
  EXPECT_EQ(in_image(1), 3U);
}

TEST_F(LanesTest, AGapInAnOpenLaneIsDamage) {
  open_lanes();
  commit(1, 1, 1);
  commit(0, 0, 1);
  const Lsn second = commit(0, 0, 2).value();
  commit(1, 1, 2);
  commit(0, 0, 3);
  damage(second);
  expect_damage({1, 1});
}

TEST_F(LanesTest, SoIsATornEndOfALaneThatWasClosed) {
  open_lanes();
  commit(0, 0, 1);
  damage(commit(0, 0, 2).value());
  commit(1, 1, 2);
  commit_with_lock();
  EXPECT_FALSE(store_->truncate(error_));
  expect_damage({1, 0});
}

TEST_F(LanesTest, OrOfOneThatWasReplaced) {
  open_lanes();
  commit(0, 0, 1);
  uint64_t value = 1;
  Lsn last;
  for (const Lsn tail = log().tail(); log().tail() == tail;) {
    const Lsn position = commit(0, 0, ++value).value();
    if (log().tail() == tail) last = position;
  }
  damage(last);
  expect_damage({value - 2, 0});
}

TEST_F(LanesTest, OrTheLossOfWhatOpenedALane) {
  open_lanes();
  commit(0, 0, 1);
  const Lsn opening = log().tail();
  commit(2, 1, 1);
  commit(0, 0, 2);
  damage(opening);
  EXPECT_FALSE(open());
  Tolerant tolerant;
  EXPECT_LE(in_snapshot(&tolerant)[0], 1U);
  EXPECT_EQ(tolerant.findings, 1);
}

// Two lanes count in step, so the second word is the first or one less.
TEST_F(LanesTest, AReaderBesideTheWriterSeesOneMomentSinceItBegan) {
  std::atomic<uint64_t> done{0};
  for (int run = 0; run < 8 && !HasFailure(); ++run) {
    const uint64_t last = done + 20'000;
    std::jthread writer([&] {
      for (uint64_t value = done + 1; value <= last; done = value++) {
        commit(0, 0, value);
        commit(1, 1, value);
      }
    });
    for (uint64_t before = 0; before != last && !HasFailure();) {
      before = done;
      const auto [first, second] = in_snapshot();
      EXPECT_GE(second, before);
      EXPECT_THAT(first, testing::AnyOf(second, second + 1));
    }
    writer.join();
    ASSERT_TRUE(open()) << message();
  }
}

}  // namespace
}  // namespace nv::store
