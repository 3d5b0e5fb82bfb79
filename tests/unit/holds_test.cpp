// Snapshots and readers of the store alone: what they see, what they cost, and what damage does to them.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <mutex>
#include <set>
#include <thread>

#include "support/files.h"
#include "unit/paged_store.h"

namespace nvtest {
namespace {

using nv::kPageSize;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Holds : public testing::Test {
 protected:
  explicit Holds(bool has_replica = false)
      : place_{path_.c_str(), has_replica ? replica_.c_str() : nullptr, &medium_}, writer_(place_) {}

  // The medium has no trace, and so only spares the tests their syncs.
  void SetUp() override {
    writer_.start();
    rewrite_all();
  }

  void rewrite_all() {
    writer_.write_pages(0, kTestPages);
    writer_.truncate();
  }

  // Returns what it should hold.
  TestPages take(const char* name) {
    must(store::take_snapshot(place_, name, error_), error_);
    return writer_.pages();
  }

  void remove(const char* name) { must(store::remove_snapshot(place_, name, error_), error_); }

  std::unique_ptr<store::Follower> follow(const char* name = nullptr, pid_t pid = 0) {
    auto reader = std::make_unique<store::Follower>();
    must(reader->open(place_, {name, pid}, error_), error_);
    return reader;
  }

  // Returns how many pages were said to differ, and makes sure that no others do.
  static size_t refresh(store::Follower& reader) {
    TestPages copy = pages_of(reader.state());
    store::PageRuns changed;
    store::Error error;
    must(reader.refresh(changed, error), error);
    const TestPages now = pages_of(reader.state());
    size_t count = 0;
    for (const store::PageRun& run : changed.sorted()) {
      for (size_t page = 0; page < kTestPages; ++page) {
        if (test_page(page) < run.first || test_page(page) >= run.end) continue;
        copy[page] = now[page];
        ++count;
      }
    }
    EXPECT_TRUE(copy == now);
    return count;
  }

  bool holds(const char* name, const TestPages& pages) const {
    return pages_of(path_.c_str(), name) == pages;
  }

  // File systems count their own blocks too, so this goes by the holes.
  size_t kept_pages() const {
    nv::os::File file;
    file.open((path_ / "kept").c_str(), O_RDONLY);
    size_t bytes = 0;
    for (nv::ByteRange data; !(data = file.next_data({data.end, SIZE_MAX / 2})).empty();)
      bytes += data.size();
    return bytes / kPageSize;
  }

  std::unique_ptr<store::Holdings> list() {
    auto holdings = std::make_unique<store::Holdings>();
    must(store::list_holdings(path_.c_str(), *holdings, error_), error_);
    return holdings;
  }

  static std::filesystem::path file_of(const std::filesystem::path& directory, const std::string& name) {
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
      if (entry.path().extension() == "." + name) return entry.path();
    }
    throw std::runtime_error("no snapshot " + name);
  }

  std::string message() const { return error_.message.c_str(); }

  TempDir dir_;
  const std::filesystem::path path_ = dir_ / "store";
  const std::filesystem::path replica_ = dir_ / "replica";
  store::SimulatedMedium medium_;
  const store::Place place_;
  PagedStore writer_;
  store::Error error_;
};

TEST_F(Holds, SnapshotsStayThroughTruncationsKillsAndFreshStarts) {
  std::vector<TestPages> states;
  for (int round = 0; round < 30; ++round) {
    for (int region = 0; region < 10; ++region) writer_.write_at_random();
    if (round % 4 == 1) writer_.toggle_long_region();
    states.push_back(take(std::to_string(round).c_str()));
    if (round % 3 == 0) writer_.truncate();
    if (round % 7 == 6) writer_.start({.fresh = round > 15});
  }
  for (size_t round = 0; round < states.size(); round += 2) remove(std::to_string(round).c_str());
  rewrite_all();
  for (size_t round = 1; round < states.size(); round += 2)
    EXPECT_TRUE(holds(std::to_string(round).c_str(), states[round])) << round;
}

TEST_F(Holds, TakeOnlyTheSpaceOfWhatChangesAndShareIt) {
  for (const char* name : {"a", "b", "c"}) take(name);
  EXPECT_EQ(kept_pages(), 0U);
  for (int round = 0; round < 3; ++round) {
    writer_.write_pages(0, 5);
    writer_.truncate();
  }
  take("d");
  writer_.write_pages(3, 4);
  writer_.truncate();
  EXPECT_EQ(kept_pages(), 5U + 4U);
  const auto holdings = list();
  ASSERT_EQ(holdings->snapshots.size(), 4U);
  constexpr size_t kFile = sizeof(store::SnapshotHeader);
  EXPECT_STREQ(holdings->snapshots[0].name.data(), "a");
  EXPECT_EQ(holdings->snapshots[0].bytes, kFile + 7 * kPageSize);
  EXPECT_EQ(holdings->snapshots[0].own_bytes, kFile);
  EXPECT_EQ(holdings->snapshots[3].bytes, kFile + 4 * kPageSize);
  EXPECT_EQ(holdings->snapshots[3].own_bytes, kFile + 2 * kPageSize);
  EXPECT_EQ(holdings->bytes, 4 * kFile + 9 * kPageSize);

  writer_.finish();
  for (const char* name : {"a", "b", "c"}) remove(name);
  EXPECT_EQ(kept_pages(), 4U);
  remove("d");
  EXPECT_EQ(kept_pages(), 0U);
  writer_.start();
  EXPECT_EQ(file_size(path_ / "kept") + file_size(path_ / "kept.index"), 0U);
}

TEST_F(Holds, BadNamesAreRefused) {
  take("taken");
  for (const std::string& name :
       {std::string(), std::string("a/b"), std::string("-x"), std::string("a\nb"), std::string(201, 'x')}) {
    EXPECT_FALSE(store::take_snapshot(place_, name.c_str(), error_));
    EXPECT_EQ(error_.code, EINVAL);
  }
  EXPECT_FALSE(store::take_snapshot(place_, "taken", error_));
  EXPECT_EQ(error_.code, EEXIST);
  EXPECT_FALSE(store::remove_snapshot(place_, "other", error_));
  EXPECT_EQ(error_.code, ENOENT);
  for (const std::string& name :
       {std::string("new"), std::string("1.2 ü"), std::string(".."), std::string(200, 'x')})
    EXPECT_TRUE(holds(name.c_str(), take(name.c_str())));
}

TEST_F(Holds, AReaderStaysUntilItRefreshesAndLearnsWhatDiffers) {
  const auto reader = follow();
  EXPECT_EQ(refresh(*reader), 0U);
  writer_.write_pages(7, 2);
  EXPECT_EQ(refresh(*reader), 2U);
  for (int round = 0; round < 200; ++round) {
    const TestPages seen = writer_.pages();
    for (int region = 0; region < round % 5; ++region) writer_.write_at_random();
    if (round % 3 == 0) writer_.toggle_long_region();
    if (round % 11 == 0) writer_.truncate();
    if (round % 37 == 36) writer_.start({.fresh = round > 100});
    ASSERT_TRUE(pages_of(reader->state()) == seen) << round;
    refresh(*reader);
    ASSERT_TRUE(pages_of(reader->state()) == writer_.pages()) << round;
  }
}

TEST_F(Holds, AReaderFollowsAPageThatIsWrittenOverAndOver) {
  const auto reader = follow();
  for (int round = 0; round < 50; ++round) {
    for (int region = 0; region < 500; ++region) writer_.write_pages(1, 1);
    if (round % 3 == 0) writer_.sync();
    ASSERT_EQ(refresh(*reader), 1U);
    ASSERT_TRUE(pages_of(reader->state()) == writer_.pages()) << round;
  }
}

TEST_F(Holds, ReadersAreListedAndHoldNothingOnceTheyAreGone) {
  auto killed = follow(nullptr, 11);
  rewrite_all();
  const auto closed = follow(nullptr, 12);
  writer_.write_pages(0, 3);
  writer_.truncate();
  const auto holdings = list();
  ASSERT_EQ(holdings->readers.size(), 2U);
  EXPECT_EQ(holdings->readers[0].pid, 11);
  EXPECT_EQ(holdings->readers[0].bytes, kTestPages * kPageSize);
  EXPECT_EQ(holdings->readers[1].bytes, 3 * kPageSize);
  killed.reset();
  writer_.truncate();
  EXPECT_EQ(kept_pages(), 3U);
  writer_.finish();
  closed->close();
  EXPECT_EQ(kept_pages(), 0U);
  EXPECT_TRUE(list()->readers.empty());
}

TEST_F(Holds, ReadersThatMoveOnLetTheirSlotsBeUsedAgain) {
  take("old");
  const auto reader = follow();
  for (int round = 0; round < 20; ++round) {
    rewrite_all();
    refresh(*reader);
  }
  EXPECT_EQ(file_size(path_ / "kept"), 2 * kTestPages * kPageSize);
}

TEST_F(Holds, AReaderOutlastsTheSnapshotThatItReads) {
  const TestPages pages = take("a");
  writer_.write_pages(0, 9);
  writer_.truncate();
  const auto reader = follow("a");
  remove("a");
  rewrite_all();
  EXPECT_TRUE(pages_of(reader->state()) == pages);
  refresh(*reader);
  EXPECT_TRUE(pages_of(reader->state()) == writer_.pages());
}

TEST_F(Holds, TheWriterGoesOnBesideOneWhoIsStoppedWhileGivingSpaceBack) {
  take("gone");
  rewrite_all();
  const TestPages pages = take("a");
  remove("gone");
  store::Directory directory;
  store::KeptFiles files;
  store::KeptLock lock(store::LockByte::kSlots, false);
  ASSERT_TRUE(directory.open(path_.c_str(), store::Access::kRead, {}, nullptr, error_) &&
              files.open(directory, O_RDWR, error_) && lock.add(files) == 0);
  rewrite_all();
  files.punch(0, kTestPages);
  EXPECT_TRUE(holds("a", pages));
}

TEST_F(Holds, AnotherProgramsLockStopsNeitherTheWriterNorSnapshots) {
  const TestPages pages = take("a");
  const auto reader = follow();
  nv::os::File index;
  const struct flock all { F_RDLCK, SEEK_SET, 0, 0, 0 };
  ASSERT_EQ(index.open((path_ / "kept.index").c_str(), O_RDONLY), 0);
  ASSERT_EQ(index.call(SYS_fcntl, F_OFD_SETLK, &all), 0);
  rewrite_all();
  EXPECT_TRUE(holds("a", pages));
  EXPECT_THAT([&] { pages_of(reader->state()); }, ThrowsMessage<std::runtime_error>(HasSubstr("is gone")));
}

TEST_F(Holds, AReaderKnowsWhenAnEarlierReleaseHasChangedTheStore) {
  writer_.finish();
  store::Directory old_writer;
  ASSERT_TRUE(old_writer.open(path_.c_str(), store::Access::kUpdate, {}, nullptr, error_) &&
              old_writer.read_superblock(error_));
  store::Superblock superblock = old_writer.superblock();
  superblock.keeping = {};
  ASSERT_TRUE(old_writer.write_superblock(superblock, error_));
  const auto reader = follow();
  EXPECT_TRUE(pages_of(reader->state()) == writer_.pages());
  ++superblock.generation;
  ASSERT_TRUE(old_writer.write_superblock(superblock, error_));
  EXPECT_THAT([&] { pages_of(reader->state()); },
              ThrowsMessage<std::runtime_error>(HasSubstr("a release that")));
  EXPECT_FALSE(store::take_snapshot(place_, "a", error_));
  EXPECT_EQ(error_.code, ENOTSUP);
}

TEST_F(Holds, ARestoreBringsBackPagesSizesAndUsersAndKeepsWhatItLeaves) {
  writer_.start({.fresh = true, .user = {store::Persists::kHeap, true}});
  writer_.write_pages(0, 3);
  writer_.finish();
  const TestPages small = take("small");
  writer_.start({.fresh = true, .user = {store::Persists::kNamed, true}});
  writer_.write_pages(1, kTestPages - 1);
  const TestPages large = writer_.pages();
  const auto reader = follow();
  const auto superblock = [&] { return follow()->state().directory().superblock(); };

  writer_.restore("small", "large");
  EXPECT_TRUE(writer_.pages() == small);
  EXPECT_EQ(superblock().area_sizes, (store::AreaSizes{0, 0, 3 * kPageSize, 0}));
  EXPECT_EQ(superblock().usage.persists, store::Persists::kHeap);
  EXPECT_EQ(superblock().running, 0U);
  EXPECT_TRUE(pages_of(reader->state()) == large);
  refresh(*reader);

  writer_.restore("large", "again");
  EXPECT_TRUE(writer_.pages() == large);
  EXPECT_EQ(superblock().usage.persists, store::Persists::kNamed);
  EXPECT_EQ(superblock().running, 1U);
  EXPECT_TRUE(holds("again", small));
}

TEST_F(Holds, ARestoreReplacesADamagedPageThatHasChangedSince) {
  const TestPages pages = take("a");
  writer_.write_pages(2, 1);
  writer_.finish();
  overwrite(path_ / "heap", 2 * kPageSize, "damage");
  const auto opened = std::make_unique<store::Store>();
  ASSERT_TRUE(opened->open(path_.c_str(), {store::Access::kUpdate}, error_) &&
              store::restore_snapshot(*opened, "a", "left", error_))
      << message();
  EXPECT_TRUE(holds(nullptr, pages));
  EXPECT_FALSE(store::verify_snapshot(path_.c_str(), "left", error_));
}

TEST_F(Holds, TheStoreOfAJobHasThemToo) {
  writer_.start({.fresh = true, .is_for_job = true});
  rewrite_all();
  const TestPages pages = take("a");
  rewrite_all();
  writer_.restore("a", "left");
  writer_.start({.is_for_job = true});
  EXPECT_TRUE(writer_.pages() == pages);
}

TEST_F(Holds, AFreshStartIsRefusedIfItWouldLoseSnapshots) {
  take("a");
  writer_.finish();
  write_file(path_ / "superblock", std::string(2 * kPageSize, 'x'));
  EXPECT_THAT([&] { writer_.start({.fresh = true}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("would lose its snapshots")));
  std::filesystem::rename(file_of(path_, "a"), dir_ / "aside");
  writer_.start({.fresh = true});
  std::filesystem::rename(dir_ / "aside", path_ / "snapshot.2.a");
  EXPECT_THAT([&] { holds("a", {}); }, ThrowsMessage<std::runtime_error>(HasSubstr("of another store")));
}

TEST_F(Holds, RemovingAStoreLeavesNoFile) {
  take("a");
  rewrite_all();
  writer_.opened().directory().remove();
  EXPECT_FALSE(exists(path_));
}

TEST_F(Holds, DamageIsFoundAndSparesLaterSnapshots) {
  for (const std::string name : {"kept", "kept.index", "header", "changes"}) {
    for (const bool is_emptied : {false, true}) {
      SCOPED_TRACE(name + (is_emptied ? ", emptied" : ""));
      writer_.start();
      writer_.write_pages(0, 1);
      take("early");
      rewrite_all();
      ASSERT_TRUE(store::verify_snapshot(path_.c_str(), "early", error_)) << message();
      const std::filesystem::path file = name.starts_with("kept") ? path_ / name : file_of(path_, "early");
      is_emptied ? resize_file(file, 0)
                 : overwrite(file, name == "changes" ? file_size(file) - 6 : 40, "damage");
      const TestPages later = take("later");
      for (int round = 0; round < 2; ++round) {
        EXPECT_FALSE(store::verify_snapshot(path_.c_str(), "early", error_));
        EXPECT_THAT(message(), HasSubstr(file.string() + " is damaged"));
        EXPECT_THROW(holds("early", {}), std::runtime_error);
        rewrite_all();
        EXPECT_TRUE(holds("later", later));
      }
      remove("early");
      remove("later");
    }
  }
}

TEST_F(Holds, ThoseThatBeginBesideABusyWriterAreWhole) {
  std::mutex mutex;
  std::set<uint64_t> states{digest_of(writer_.pages())};
  std::atomic<bool> is_done = false;
  std::thread writing([&] {
    for (int round = 0; !is_done; ++round) {
      {
        const std::lock_guard locked(mutex);
        writer_.write_at_random();
        states.insert(digest_of(writer_.pages()));
      }
      if (round % 3 == 0) writer_.truncate();
      if (round % 100 == 99) writer_.start();
    }
  });
  const auto was_written = [&](const TestPages& pages) {
    const std::lock_guard locked(mutex);
    return states.contains(digest_of(pages));
  };
  std::map<std::string, TestPages> snapshots;
  EXPECT_NO_THROW({
    const auto reader = follow();

    for (int round = 0; round < 150; ++round) {
      refresh(*reader);
      EXPECT_TRUE(was_written(pages_of(reader->state())));
      const std::string name = std::to_string(round % 5);
      if (snapshots.contains(name)) {
        EXPECT_TRUE(holds(name.c_str(), snapshots[name]));
        remove(name.c_str());
      }
      must(store::take_snapshot(place_, name.c_str(), error_), error_);
      EXPECT_TRUE(was_written(snapshots[name] = pages_of(path_.c_str(), name.c_str())));
    }
  });
  is_done = true;
  writing.join();
}

class MirroredHolds : public Holds {
 protected:
  MirroredHolds() : Holds(true) {}

  void SetUp() override {
    Holds::SetUp();
    writer_.write_pages(0, 2);
    early_ = take("early");
    rewrite_all();
    late_ = take("late");
    writer_.write_pages(5, 20);
    writer_.finish();
  }

  void expect_both_whole() const {
    for (const auto& mirror : {path_, replica_}) {
      EXPECT_TRUE(pages_of(mirror.c_str(), "early") == early_) << mirror;
      EXPECT_TRUE(pages_of(mirror.c_str(), "late") == late_) << mirror;
    }
  }

  TestPages early_;
  TestPages late_;
};

TEST_F(MirroredHolds, LosingEitherMirrorLosesNone) {
  for (const auto& lost : {path_, replica_}) {
    remove_tree(lost);
    writer_.start();
    rewrite_all();
    writer_.finish();
    expect_both_whole();
  }
}

TEST_F(MirroredHolds, ScrubbingRepairsThem) {
  overwrite(path_ / "kept", kPageSize, "damage");
  overwrite(replica_ / "kept", 2 * kPageSize, "damage");
  overwrite(replica_ / "kept.index", 40, "damage");
  overwrite(file_of(path_, "early"), sizeof(store::SnapshotHeader), "damage");
  std::filesystem::remove(file_of(replica_, "late"));
  writer_.open({.scrubs = true});
  EXPECT_EQ(writer_.opened().mirrors().repairs(), 5U);
  expect_both_whole();
}

TEST_F(MirroredHolds, FilesThatAreDeletedUnderTheWriterComeBack) {
  writer_.start();
  const auto reader = follow();
  std::filesystem::remove(path_ / "kept.index");
  std::filesystem::remove(replica_ / "kept");
  rewrite_all();
  expect_both_whole();
  EXPECT_THAT([&] { pages_of(reader->state()); }, ThrowsMessage<std::runtime_error>(HasSubstr("is gone")));
  store::PageRuns changed;
  ASSERT_TRUE(reader->refresh(changed, error_)) << message();
  EXPECT_TRUE(pages_of(reader->state()) == writer_.pages());
}

TEST_F(MirroredHolds, AMirrorThatWasLeftOutGetsTheOthersSnapshots) {
  const store::Place alone{path_.c_str()};
  EXPECT_FALSE(store::remove_snapshot(alone, "late", error_));
  EXPECT_THAT(message(), HasSubstr("one of a pair"));
  PagedStore lone_writer(alone);
  lone_writer.start();
  lone_writer.write_pages(0, 9);
  ASSERT_TRUE(store::remove_snapshot(alone, "late", error_) && store::take_snapshot(alone, "late", error_));
  late_ = lone_writer.pages();
  lone_writer.write_pages(0, 30);
  lone_writer.finish();
  writer_.start();
  expect_both_whole();
}

}  // namespace
}  // namespace nvtest
