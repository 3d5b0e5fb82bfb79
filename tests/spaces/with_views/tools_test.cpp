// inspect, check, gc and backup on spaces and pools.
#include <fstream>
#include <random>

#include "features/spaces/layout.h"
#include "store/checksum.h"
#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

using nv::spaces::kSpaceArena;
using nv::spaces::kSpaceRange;
using nv::store::ExtentRecord;
using nv::store::kExtentSize;
using nv::store::SegmentId;

class SegmentTools : public StoreFixture {
 protected:
  void SetUp() override { ASSERT_TRUE(was_killed(program({"spaces/with_views/garbage", "litter"}).run())); }

  Result verify() const { return program({"spaces/with_views/garbage", "verify"}).run(); }
};

TEST_F(SegmentTools, InspectListsSpacesAndPoolsApartFromTheHeap) {
  const std::string json = inspect();
  EXPECT_EQ(json_size(json, "objects"), 1U) << json;
  EXPECT_EQ(json_integer(json, "blocks"), 6);
  ASSERT_EQ(json_size(json, "spaces"), 2U);
  EXPECT_THAT(json_string(json, "spaces/0/creator"), testing::EndsWith("/garbage"));
  EXPECT_EQ(json_integer(json, "spaces/0/blocks"), 10);
  EXPECT_EQ(json_integer(json, "spaces/0/domains"), 1);
  EXPECT_EQ(json_string(json, "spaces/0/objects/2/name"), "secret");
  EXPECT_EQ(json_string(json, "spaces/1/grants/0"), std::filesystem::canonical("/bin/sh"));
  EXPECT_EQ(json_integer(json, "spaces/1/objects/0/size"), 8192 * kMiB);
  EXPECT_LT(json_integer(json, "spaces/1/stored_bytes"), 2 * kMiB);
  EXPECT_EQ(json_integer(json, "pools/0/size"), 64 * kMiB);
  EXPECT_EQ(json_integer(json, "pools/0/objects"), 7);
  EXPECT_EQ(json_integer(json, "pools/0/root/size"), 32);
  EXPECT_THAT(
      output_of(tool({"inspect", store_})),
      testing::ContainsRegex("1 named\nspaces +2\npools +1\n.*granted to.*  vast\n.*pool \"ledger\""));

  const std::string home = std::to_string(json_integer(json, "spaces/0/id"));
  EXPECT_EQ(output_of(tool({"inspect", "--dump", "motto", "--space", home, "--raw", store_})),
            std::string("hello") + '\0');
  EXPECT_THAT(json_string(output_of(tool({"inspect", "--json", "--root", "ledger", store_})), "bytes"),
              testing::MatchesRegex("[0-9a-f]{10}300000[0-9a-f]{48}"));
  EXPECT_TRUE(was_refused(tool({"inspect", "--dump", "motto", store_}).run(), {"no object called"}));
  EXPECT_TRUE(was_refused(tool({"inspect", "--dump=motto", "--space=77", store_}).run(), {"no space 77"}));
  EXPECT_TRUE(was_refused(tool({"inspect", "--root", "other", store_}).run(), {"no pool called"}));
  EXPECT_EQ(tool({"inspect", "--space", home, store_}).run().exit_code, 2);
}

TEST_F(SegmentTools, GcFollowsPointersAndIdsEverywhere) {
  const auto before = fingerprint(store_);
  const std::string json = tool({"gc", "--json", store_}).run().out;
  ASSERT_EQ(json_size(json, "unreachable"), 6U) << json;
  EXPECT_EQ(json_integer(json, "unreachable_bytes"),
            320 + (640 + 2 * kMiB + kSpan) + (2 * 224 + 4096 * kMiB + kSpan));
  EXPECT_EQ(json_string(json, "unreachable/1/pool"), "ledger");
  const std::string space = " in space " + std::to_string(json_integer(json, "unreachable/3/space"));
  Arguments dangling;
  for (size_t i = 0; i < json_size(json, "dangling"); ++i) {
    const std::string key = "dangling/" + std::to_string(i);
    dangling.push_back(json_string(json, key + "/kind") + ": " + json_string(json, key + "/place"));
  }
  EXPECT_EQ(dangling, (Arguments{"freed: byte 32 of \"index\"" + space, "stale: byte 40 of \"index\"" + space,
                                 "attached: byte 48 of \"index\"" + space}));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(SegmentTools, GcFreesOnlyTheGarbage) {
  ASSERT_TRUE(ran_quietly(tool({"recover", store_}).run()));
  const long long before = disk_usage();
  EXPECT_THAT(tool({"gc", "--free", store_}).run().out, testing::ContainsRegex("^6 blocks .*: freed"));
  EXPECT_LT(disk_usage(), before - 5 * kMiB / 2);
  EXPECT_THAT(tool({"gc", store_}).run().out, testing::StartsWith("0 blocks"));
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
  EXPECT_TRUE(ran_quietly(program({"spaces/with_views/garbage", "verify_collected"}).run()));
}

class SegmentDamage : public SegmentTools {
 protected:
  static constexpr size_t kSpanRecord = nv::heap::Arena::metadata_for(nv::heap::kSpanSize) - 512;

  void SetUp() override {
    SegmentTools::SetUp();
    ASSERT_TRUE(ran_quietly(tool({"recover", store_}).run()));
    json_ = inspect();
    home_ = nv::spaces::segment_of_space(json_integer(json_, "spaces/0/id"));
    pool_ = json_integer(json_, "pools/0/number");
  }

  uint64_t address_at(const std::string& key) const {
    return std::stoull(json_string(json_, key + "/address"), nullptr, 16);
  }

  std::string read_at(const std::string& file, size_t offset, size_t size) const {
    std::string bytes(size, 0);
    std::ifstream(store_ / file).seekg(offset).read(bytes.data(), size);
    return bytes;
  }

  // Within a page. It is a program's stray store, which has the right checksum.
  template <class T>
  void stray(const std::string& file, size_t offset, const T& value) const {
    overwrite(store_ / file, offset, {reinterpret_cast<const char*>(&value), sizeof value});
    nv::store::Page page;
    read_at(file, offset / 4096 * 4096, 4096).copy(reinterpret_cast<char*>(&page), 4096);
    const uint64_t sum = nv::store::page_checksum(page);
    overwrite(store_ / (file + ".sums"), offset / 4096 * 8,
              {reinterpret_cast<const char*>(&sum), sizeof sum});
  }

  // In the file of extents.
  size_t place_of(SegmentId segment, size_t offset) const {
    std::array<ExtentRecord, 512> table;
    read_at("frames", 0, sizeof table).copy(reinterpret_cast<char*>(&table), sizeof table);
    const auto* found = std::ranges::find_if(table, [&](ExtentRecord record) {
      return record.segment == segment && record.chunk == offset / kExtentSize;
    });
    EXPECT_NE(found, table.end());
    return (found - table.begin()) * kExtentSize + offset % kExtentSize;
  }

  void expect_repair(const Arguments& findings) const {
    const Result result = tool({"check", store_}).run();
    EXPECT_EQ(result.exit_code, 1) << result;
    for (const std::string& finding : findings) EXPECT_THAT(result.out, HasSubstr(finding));
    EXPECT_TRUE(was_refused(tool({"gc", "--free", store_}).run(), {"damaged"}));
    EXPECT_TRUE(ran_quietly(tool({"check", "--repair", store_}).run()));
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
  }

  std::string json_;
  SegmentId home_ = 0;
  SegmentId pool_ = 0;
};

TEST_F(SegmentDamage, ToPagesIsDescribedByWhatTheyHold) {
  overwrite(store_ / "frames", place_of(home_, address_at("spaces/0/objects/1") - kSpaceRange.begin + 8),
            "?");
  overwrite(store_ / "frames", place_of(home_, address_at("spaces/0/objects/2") - kSpaceRange.begin - 64),
            "?");
  overwrite(store_ / "frames", place_of(pool_, address_at("pools/0/root") - 64), "?");
  overwrite(store_ / "frames", place_of(pool_, 500), "?");
  overwrite(store_ / "frames", 4004, "?");
  expect_repair({"holding \"motto\" in space", "holding \"secret\" in space",
                 "holding \"root\" in pool \"ledger\"", "holding the metadata of pool \"ledger\"",
                 "holding a table of extents"});
  EXPECT_TRUE(ran_quietly(verify()));
}

TEST_F(SegmentDamage, ToListsAndCountsIsMendedWithoutLoss) {
  const size_t metadata = place_of(home_, 0);
  stray("frames", metadata, std::array<uint32_t, 4>{1, 0, 12345, 0});
  // The first slab, which holds "index", follows itself in its list, and has no live block.
  stray("frames", metadata + 512 + 8, std::array<uint32_t, 4>{1, 1, 0, 0});
  stray("frames", place_of(pool_, 32), std::array<uint32_t, 68>{7, 7, UINT32_MAX});
  stray("frames", place_of(pool_, 512 + 100 * kSpanRecord + 16), 1);
  const uint64_t domain =
      (address_at("spaces/0/objects/2") - kSpaceRange.begin - 16 * kMiB) / kExtentSize * kExtentSize;
  stray("frames", place_of(home_, domain + 8), 99);
  expect_repair({"miscount the spans", "miscount the live blocks", "as free, but a name points to it",
                 "pool \"ledger\" have a wrong list of slabs", "stray marks", "records of the domain at"});
  EXPECT_EQ(json_integer(inspect(), "spaces/0/blocks"), json_integer(json_, "spaces/0/blocks"));
  EXPECT_TRUE(ran_quietly(verify()));
}

TEST_F(SegmentDamage, ToTheExtentTableCostsOnlyWhatItMust) {
  const size_t extents = (file_size(store_ / "frames") + kExtentSize - 1) / kExtentSize;
  stray("frames", place_of(home_, 0) / kExtentSize * 8, ExtentRecord{});
  stray("frames", (extents + 1) * 8, ExtentRecord{pool_, 0});
  stray("frames", (extents + 2) * 8, ExtentRecord{UINT32_MAX, 0});
  stray("frames", (extents + 3) * 8, ExtentRecord{pool_, 100000});
  expect_repair({"is free, but holds data", "for the same addresses", "invalid record", "beyond the end",
                 "do not account for"});
  EXPECT_TRUE(ran_quietly(verify()));
  EXPECT_THAT(output_of(tool({"check", store_})), testing::Not(HasSubstr("note")));
}

TEST_F(SegmentDamage, ToTheCatalogueRemovesOnlyThoseEntries) {
  const std::string names = read_file(store_ / "names");
  const auto entry = [&](const std::string& text) { return names.find(text) / 64 * 64; };
  uint64_t motto = 0;
  names.copy(reinterpret_cast<char*>(&motto), sizeof motto, entry(":motto"));
  stray("heap", motto - nv::heap::kHeapRange.begin, kSpaceArena.metadata().begin);
  stray("names", entry(":vast") + offsetof(nv::heap::NameRecord, size), 15);
  expect_repair({"the name \"motto\" in space", ":vast\" is invalid"});
  const std::string json = inspect();
  EXPECT_EQ(json_size(json, "spaces/0/objects"), 2U);
  EXPECT_EQ(json_size(json, "spaces/1/objects"), 0U);
}

TEST_F(SegmentDamage, ToAnObjectsHeaderIsNotedAndTheObjectKept) {
  const std::string root = output_of(tool({"inspect", "--root", "ledger", "--raw", store_}));
  nv::spaces::ObjectId id;
  root.copy(reinterpret_cast<char*>(&id), sizeof id, 24);
  stray("frames", place_of(pool_, id.offset() - sizeof id), UINT64_MAX);
  EXPECT_THAT(output_of(tool({"check", store_})), HasSubstr("note: no id leads to 1 block in pool"));
  EXPECT_THAT(tool({"gc", store_}).run().out, testing::StartsWith("6 blocks"));
}

TEST_F(SegmentDamage, IsNotWhatAHalfFinishedKillLeaves) {
  const auto other = nv::spaces::segment_of_space(json_integer(json_, "spaces/1/id"));
  const std::string name(nv::spaces::Entry{nv::spaces::Kind::kSpace, other, {}}.name().view());
  const size_t place = read_file(store_ / "names").find(name) / 64 * 64;
  stray("names", place, nv::heap::NameRecord{});
  ASSERT_TRUE(ran_quietly(tool({"check", "--repair", store_}).run()));
  EXPECT_THAT(output_of(tool({"check", store_})), testing::ContainsRegex("sound.*note: .*note: "));
  EXPECT_EQ(json_size(inspect(), "spaces"), 1U);
}

TEST_F(SegmentDamage, OfAnyBytesInTheMetadataLeavesNamedObjectsAfterRepair) {
  std::mt19937_64 random(1);
  for (int round = 0; round < (soaking() ? 200 : 3); ++round) {
    for (const SegmentId segment : {home_, pool_}) {
      std::array<uint8_t, 4096> noise;
      for (uint8_t& byte : noise) byte = round % 2 == 0 ? random() : random() % 4 * (random() % 3 == 0);
      stray("frames", place_of(segment, 0), noise);
    }
    expect_repair({"records of space", "records of pool"});
    remove_tree(dir_ / "store.before-repair");
    if (round == 0) {
      EXPECT_EQ(json_size(inspect(), "spaces/0/objects"), 3U);
    }
  }
}

class SegmentBackup : public StoreFixture, public testing::WithParamInterface<const char*> {};

TEST_P(SegmentBackup, BesideAWriterIsConsistentAndHasAllThatWasAcknowledged) {
  Process writer = program({"spaces/with_views/garbage", "transfer"})
                       .env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_LOG_SIZE", "64K"}})
                       .start();
  ASSERT_TRUE(writer.wait_for_output("\n")) << writer.err();
  for (const char* copy : {"first", "second", "third"}) {
    const std::string said = "\n" + writer.out();
    const long acknowledged = std::stol(said.substr(said.rfind('\n', said.rfind('\n') - 1)));
    ASSERT_TRUE(ran_quietly(tool({"backup", store_, copy}).run()));
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    EXPECT_GE(std::stol(output_of(
                  program({"spaces/with_views/garbage", "count_transfers"}).env("NVTHREADS_STORE", copy))),
              acknowledged);
  }
}

INSTANTIATE_TEST_SUITE_P(, SegmentBackup, testing::Values("tracked", "private", "shared"));

TEST_F(SegmentTools, BackupOfACrashedStoreHasAllOfIt) {
  EXPECT_TRUE(ran_quietly(tool({"backup", store_, "copy"}).run()));
  EXPECT_TRUE(
      ran_quietly(program({"spaces/with_views/garbage", "verify"}).env("NVTHREADS_STORE", "copy").run()));
}

}  // namespace
}  // namespace nvtest
