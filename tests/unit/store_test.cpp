// The store alone: what recovery makes of a log, and of damage to its files.
#include "store/store.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <memory>
#include <random>

#include "store/checksum.h"
#include "store/snapshot.h"
#include "support/files.h"

namespace nv::store {
namespace {

using testing::HasSubstr;

constexpr PageIndex kFirstPage = page_of(kAreas[kHeapArea].range.begin);

class StoreTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(open()) << message(); }

  // Dropping a store without finish() is a crash that keeps the page cache.
  bool open() {
    store_.reset();
    store_ = std::make_unique<Store>();
    return store_->open(path("").c_str(), {}, error_) &&
           store_->start(ByteRange::sized(0, kMaxLogSize), false, error_);
  }

  void append(RecordKind kind, std::vector<RegionId> regions, std::span<const std::byte> changes) {
    const os::Locked locked(store_->log());
    ASSERT_NE(store_->log().append(kind, regions, {changes, checksum(changes), Reach::kDescriptor}), 0U);
  }

  // Sets the first word of a page.
  void write(PageIndex page, uint64_t value, std::vector<RegionId> regions = {},
             RecordKind kind = RecordKind::kChanges) {
    alignas(Change) std::byte buffer[kMaxChangeSize];
    append(kind, std::move(regions),
           {buffer, encode_write(buffer, kFirstPage + page, {value}, 1, {0xff}).size});
  }

  void end(std::vector<RegionId> regions) { append(RecordKind::kRegionEnd, std::move(regions), {}); }

  void fill_log(PageIndex page, size_t bytes) {
    for (const Lsn start = store_->log().tail(); store_->log().tail() - start < bytes;) write(page, 1);
  }

  void sync() { ASSERT_EQ(store_->log().sync(), 0); }

  void truncate() {
    sync();
    ASSERT_TRUE(store_->truncate(error_)) << message();
  }

  uint64_t in_image(PageIndex page) {
    Page contents{};
    EXPECT_TRUE(store_->image().read_verified(kFirstPage + page, {&contents, 1}, error_)) << message();
    return contents[0];
  }

  void flip(const char* file, size_t offset) const {
    std::fstream stream(path(file), std::ios::in | std::ios::out | std::ios::binary);
    const int byte = stream.seekg(static_cast<std::streamoff>(offset)).get();
    ASSERT_TRUE(stream.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(~byte)));
  }

  // Changes the superblock as an interrupted or a later writer would have left it.
  template <class Edit>
  void edit_superblock(Edit edit) {
    store_.reset();
    Directory directory;
    ASSERT_TRUE(directory.open(path("").c_str(), Access::kUpdate, {}, nullptr, error_) &&
                directory.read_superblock(error_))
        << message();
    Superblock superblock = directory.superblock();
    edit(superblock);
    ASSERT_TRUE(directory.write_superblock(superblock, error_)) << message();
  }

  std::filesystem::path path(const char* file) const { return dir_ / "store" / file; }
  std::string message() const { return error_.message.c_str(); }

  nvtest::TempDir dir_;
  std::unique_ptr<Store> store_;
  Error error_;
};

TEST_F(StoreTest, RecoversOnlyWhatEndedRegionsWrote) {
  write(0, 10, {1});
  write(1, 11, {2});
  write(2, 12);
  write(3, 13, {3});
  end({2});
  end({3, 1});
  ASSERT_TRUE(open()) << message();
  EXPECT_TRUE(store_->crashed());
  EXPECT_THAT((std::array{in_image(0), in_image(1), in_image(2), in_image(3)}),
              testing::ElementsAre(0, 11, 12, 0));
}

TEST_F(StoreTest, ATornTailIsNormal) {
  write(0, 1);
  sync();
  write(0, 1);
  const Lsn torn = store_->log().tail();
  write(0, 2);
  write(1, 3);
  flip("log", torn.bytes + sizeof(Record) + 1);
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), 1U);
  EXPECT_EQ(in_image(1), 0U);
}

TEST_F(StoreTest, DamageToWhatWasDurableIsAnError) {
  for (const size_t offset : {size_t{0}, kLogBlockSize, kLogBlockSize + 100}) {
    write(0, 1);
    sync();
    write(0, 2);
    flip("log", offset);
    EXPECT_FALSE(open());
    EXPECT_THAT(message(), HasSubstr("log is damaged"));
    flip("log", offset);
    ASSERT_TRUE(open()) << message();
    EXPECT_EQ(in_image(0), 2U);
  }
}

TEST_F(StoreTest, AnEarlierGenerationsRecordsStayDead) {
  write(0, 1);
  const std::string old_log = nvtest::read_file(path("log"));
  ASSERT_TRUE(open()) << message();
  write(0, 2);
  ASSERT_TRUE(open()) << message();
  nvtest::write_file(path("log"),
                     nvtest::read_file(path("log")).substr(0, kLogBlockSize) + old_log.substr(kLogBlockSize));
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), 2U);
}

TEST_F(StoreTest, TruncationReusesTheLogsFile) {
  for (int round = 0; round < 8; ++round) {
    fill_log(0, kLogSegmentSize);
    write(1, round);
    truncate();
    EXPECT_EQ(in_image(1), static_cast<uint64_t>(round));
  }
  EXPECT_LE(file_size(path("log")), 3 * kLogSegmentSize);
}

TEST_F(StoreTest, AHeldRecordDoesNotUndoLaterWrites) {
  write(0, 1, {7});
  write(1, 1, {7});
  write(0, 2);
  fill_log(2, 64 * kKiB);
  truncate();
  EXPECT_EQ(store_->log().head(), store_->log().durable());
  EXPECT_EQ(in_image(1), 0U);
  end({7});
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), 2U);
  EXPECT_EQ(in_image(1), 1U);
}

TEST_F(StoreTest, AHeldRecordOutlivesTheEndOfOneRegionThatItLists) {
  write(0, 1, {1, 2});
  write(1, 1, {3});
  end({3, 1, 2});
  end({1});
  fill_log(2, 64 * kKiB);
  truncate();
  EXPECT_EQ(store_->log().head(), store_->log().durable());
  end({2});
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), 1U);
  EXPECT_EQ(in_image(1), 1U);
}

TEST_F(StoreTest, WhatWaitsForOneRegionIsHeldOnceHoweverOftenItIsWritten) {
  RegionId dependant = 100;
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 1000; ++i, ++dependant) {
      write(0, dependant, {7});
      write(1, dependant, {dependant, 7});
      end({dependant, 7});
    }
    truncate();
    EXPECT_LT(store_->directory().superblock().pending_size, 200U);
  }
  EXPECT_EQ(in_image(1), 0U);
  end({7});
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), dependant - 1);
  EXPECT_EQ(in_image(1), dependant - 1);
}

TEST_F(StoreTest, DamageToTheLastAcknowledgedRecordIsNoTornTail) {
  write(0, 1);
  sync();
  flip("log", kLogBlockSize + 100);
  EXPECT_FALSE(open());
  EXPECT_THAT(message(), HasSubstr("log is damaged"));
}

TEST_F(StoreTest, NorIsALogThatHasLostWholeSegments) {
  store_->log().reserve(3 * kLogSegmentSize);
  write(0, 1);
  sync();
  fill_log(0, kLogSegmentSize);
  sync();
  resize_file(path("log"), kLogSegmentSize);
  EXPECT_FALSE(open());
  EXPECT_THAT(message(), HasSubstr("log is damaged"));
}

TEST_F(StoreTest, ADiscardErasesOnlyEarlierWrites) {
  write(0, 1);
  truncate();
  write(1, 1);
  const Change discard{kFirstPage, sizeof discard, ChangeKind::kDiscard, kDiscardPages};
  append(RecordKind::kChanges, {}, std::as_bytes(std::span(&discard, 1)));
  write(2, 1);
  ASSERT_TRUE(open()) << message();
  EXPECT_THAT((std::array{in_image(0), in_image(1), in_image(2)}), testing::ElementsAre(0, 0, 1));
}

TEST_F(StoreTest, OnlyShortGapsBetweenNewPagesAreWritten) {
  for (const PageIndex page : {0, 1, 2, 3, 6, 1000}) write(page, 1);
  truncate();
  os::File heap;
  ASSERT_EQ(heap.open(path("heap").c_str(), O_RDONLY), 0);
  const size_t first_hole = heap.next_data({0, 1000 * kPageSize}).end;
  EXPECT_GE(first_hole, 7 * kPageSize);
  EXPECT_LT(first_hole, 1000 * kPageSize);
  EXPECT_THAT((std::array{in_image(3), in_image(4), in_image(6)}), testing::ElementsAre(1, 0, 1));
}

// Each write has every word of the page, but lacks one byte of it.
TEST_F(StoreTest, AWriteIsSkippedOnlyIfLaterOnesCoverEveryByte) {
  const auto write_all_but = [&](PageIndex page, uint64_t byte, uint64_t left_out) {
    Page words;
    words.fill(byte * 0x0101010101010101);
    ByteMasks masks;
    masks.fill(~uint64_t{0});
    masks[0] &= ~(uint64_t{1} << left_out);
    alignas(Change) std::byte buffer[kMaxChangeSize];
    append(RecordKind::kChanges, {},
           {buffer, encode_write(buffer, kFirstPage + page, words, ~uint64_t{0}, masks).size});
  };
  for (const PageIndex page : {0, 1}) {
    write(page, UINT64_MAX);
    write_all_but(page, 1, 0);
    write_all_but(page, 2, page);
    write_all_but(page, 3, 0);
  }
  truncate();
  EXPECT_EQ(in_image(0), 0x03030303030303ffU);
  EXPECT_EQ(in_image(1), 0x0303030303030302U);
}

TEST_F(StoreTest, APageThatATruncationToreIsMendedAndADamagedOneIsReported) {
  write(0, 1);
  truncate();
  const Superblock before = store_->directory().superblock();
  write(0, 2);
  truncate();
  const auto interrupt = [&](Superblock& superblock) {
    superblock.phase = Phase::kTruncating;
    superblock.head = before.head;
    superblock.anchor = before.anchor;
  };
  edit_superblock(interrupt);
  flip("heap", 100);
  EXPECT_FALSE(open());
  EXPECT_THAT(message(), HasSubstr("heap is damaged"));

  flip("heap", 100);
  flip("heap", 3);
  ASSERT_TRUE(open()) << message();
  EXPECT_EQ(in_image(0), 2U);
}

TEST_F(StoreTest, EitherSuperblockIsEnough) {
  write(0, 1);
  for (const size_t copy : {size_t{0}, kPageSize}) {
    flip("superblock", copy + offsetof(Superblock, generation));
    ASSERT_TRUE(open()) << message();
    EXPECT_EQ(in_image(0), 1U);
  }
}

TEST_F(StoreTest, ANewerFormatIsRefusedByName) {
  const uint32_t version = nvtest::read_file(dir_ / "store/superblock")[offsetof(Superblock, version)];
  for (const size_t copy : kSuperblockOffsets) flip("superblock", copy + offsetof(Superblock, version));
  EXPECT_FALSE(open());
  EXPECT_EQ(error_.code, ENOTSUP);
  EXPECT_THAT(message(), HasSubstr("newer format " + std::to_string(version ^ 0xff)));
}

TEST_F(StoreTest, ASnapshotShowsWhatRecoveryWouldAndChangesNothing) {
  write(0, 5);
  write(1, 6, {1});
  Snapshot snapshot;
  ASSERT_TRUE(snapshot.open(path("").c_str(), error_)) << message();
  EXPECT_TRUE(snapshot.in_use());
  Page pages[2] = {};
  uint64_t sums[2] = {};
  bool intact[2] = {};
  ASSERT_TRUE(snapshot.read(kFirstPage, pages, sums, intact, error_)) << message();
  EXPECT_EQ(pages[0][0], 5U);
  EXPECT_EQ(pages[1][0], 0U);
  EXPECT_EQ(in_image(0), 0U);
}

// The reader sees the superblock during a truncation, and the log after its slots have new tenants.
TEST_F(StoreTest, ASnapshotThatATruncationOvertakesIsOutdatedAndNotDamaged) {
  fill_log(0, 2 * kLogSegmentSize);
  const Superblock before = store_->directory().superblock();
  truncate();
  const std::string finished = nvtest::read_file(path("superblock"));
  Superblock under_way = store_->directory().superblock();
  under_way.phase = Phase::kTruncating;
  under_way.head = before.head;
  under_way.anchor = before.anchor;
  under_way.checksum = checksum_of(under_way);
  std::string earlier = finished;
  for (const size_t copy : kSuperblockOffsets) std::memcpy(&earlier[copy], &under_way, sizeof under_way);

  for (const bool is_reused : {false, true}) {
    if (is_reused) fill_log(0, kLogSegmentSize);
    nvtest::write_file(path("superblock"), earlier);
    Snapshot snapshot;
    EXPECT_EQ(snapshot.open(path("").c_str(), error_), !is_reused) << message();
    // Had the truncation not ended, the gap would be damage.
    EXPECT_TRUE(snapshot.is_current());
    nvtest::write_file(path("superblock"), finished);
    EXPECT_EQ(snapshot.is_current(), !is_reused);
  }
}

// However truncations fall among regions that overlap, the result is that of applying the records that count
// in order.
TEST_F(StoreTest, RandomLogsRecoverAsAModelDoes) {
  constexpr PageIndex kPages = 6;
  std::mt19937_64 random(1);
  std::array<uint64_t, kPages> expected{};
  RegionId next_region = 1;
  for (int run = 0; run < 20; ++run) {
    std::vector<std::tuple<PageIndex, uint64_t, RegionId>> writes;
    std::set<RegionId> open_regions;
    for (int step = 0; step < 60; ++step) {
      if (random() % 6 == 0) open_regions.insert(next_region++);
      const RegionId region = open_regions.empty() || random() % 2 == 0 ? 0 : *open_regions.rbegin();
      const auto& [page, value, owner] = writes.emplace_back(random() % kPages, random(), region);
      write(page, value, owner == 0 ? std::vector<RegionId>{} : std::vector{owner});
      if (region != 0 && random() % 4 == 0) end({open_regions.extract(region).value()});
      if (random() % 20 == 0) fill_log(kPages, 16 * kKiB);
      if (random() % 15 == 0) truncate();
    }
    for (const auto& [page, value, owner] : writes)
      expected[page] = open_regions.contains(owner) ? expected[page] : value;
    ASSERT_TRUE(open()) << message();
    for (PageIndex page = 0; page < kPages; ++page)
      ASSERT_EQ(in_image(page), expected[page]) << "run " << run;
  }
}

}  // namespace
}  // namespace nv::store
