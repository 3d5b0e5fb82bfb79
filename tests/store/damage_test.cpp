// A store that is moved or copied works, and one that is damaged recovers rightly or says which file is to
// blame.
#include <random>

#include "store/kept_store.h"
#include "support/features.h"
#include "support/mode.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

TEST_F(KeptStore, OfFormat1OpensWhole) {
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
  EXPECT_TRUE(ran_quietly(verify().run()));
}

TEST_F(KeptStore, OfFormat2OpensWhole) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    unpack_store("format-2");
    const Result checked = tool({"check", store_}).run();
    EXPECT_TRUE(has_feature("spaces") ? ran_quietly(checked)
                                      : was_refused(checked, {"that this build lacks"}));
    EXPECT_TRUE(ran_quietly(verify().env("NVTHREADS_PAGES", pages).run()));
  }
}

TEST_F(KeptStore, OpensWithTheOtherPoliciesToo) {
  for (const char* pages : {"private", "shared"}) {
    unpack_store("format-1");
    EXPECT_TRUE(ran_quietly(verify().env("NVTHREADS_PAGES", pages).run())) << pages;
  }
}

TEST_F(KeptStore, IsWhatThisVersionWrites) {
  remove_tree(store_);
  ASSERT_TRUE(was_killed(program({"store/keepsake", "write"}).env("NVTHREADS_LOG_SIZE", "64K").run()));
  EXPECT_TRUE(exists(store_ / "held.1"));
  EXPECT_TRUE(ran_quietly(verify().run()));
}

TEST_F(KeptStore, WorksWhereverItIsMovedOrCopied) {
  const std::string place = "a dir/ünï 名/the store";
  for (const char* script : {R"(cp -a store "$0")", R"(cp -r --sparse=never store "$0")",
                             R"(mkdir "$0" && tar -C store -c . | tar -C "$0" -x)", R"(mv store "$0")"}) {
    remove_tree(dir_ / "a dir");
    create_directories((dir_ / place).parent_path());
    ASSERT_TRUE(ran_quietly(Command(dir_, {"sh", "-c", script, place}).run()));
    EXPECT_TRUE(ran_quietly(tool({"check", place}).run())) << script;
    EXPECT_TRUE(ran_quietly(verify().env("NVTHREADS_STORE", place).run())) << script;
  }
}

TEST_F(KeptStore, IsNotHarmedByAProgramWhoseAddressesAreTaken) {
  const auto before = fingerprint(store_);
  for (const char* address : {"0x300000000000", "0x300140000000", "0x360000000000"}) {
    const Command squatter = program({"store/squatter", address}).env("NVTHREADS_FRESH", "1");
    EXPECT_TRUE(was_refused(squatter.run(), {store_, "has mapped something", "0x300000000000"}));
  }
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(KeptStore, RefusesASecondWriterFromAnotherPidNamespace) {
  const auto elsewhere = [&](const std::string& program) {
    return Command(dir_, {"unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", program})
        .env({{"NVTHREADS_STORE", store_}, {"NVTHREADS_WAIT", "0"}});
  };
  if (!elsewhere("true").run().ok()) GTEST_SKIP() << "namespaces are denied here";
  Process holder = hold_store();
  EXPECT_TRUE(was_refused(elsewhere(program_path("api/counter")).env("NVTHREADS_FRESH", "1").run(),
                          {store_, "in use"}));
  kill_and_reap(holder);
  EXPECT_TRUE(ran_quietly(verify().run()));
}

class DamagedFile : public KeptStore, public testing::WithParamInterface<std::string> {
 protected:
  // Either way, check must agree, and a repair must leave a store that opens.
  void expect_recovery_or_blame(const std::string& damage) {
    SCOPED_TRACE(damage);
    const Result checked = tool({"check", store_}).run();
    const Result result = verify().run();
    if (result.ok()) {
      EXPECT_TRUE(ran_quietly(checked));
    } else {
      ++refusals_;
      EXPECT_TRUE(was_refused(result, {store_, GetParam()}));
      EXPECT_EQ(checked.exit_code, 1) << checked;
      EXPECT_THAT(checked.out, HasSubstr(GetParam()));
      EXPECT_TRUE(ran_quietly(tool({"check", "--repair", store_}).run()));
      EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
      EXPECT_TRUE(ran_quietly(program({"api/counter"}).run()));
    }
    unpack_store("format-1");
  }

  int refusals_ = 0;
};

TEST_P(DamagedFile, GivesARightRecoveryOrItsName) {
  const fs::path path = store_ / GetParam();
  const std::string bytes = read_file(path);
  fs::remove(path);
  expect_recovery_or_blame("missing");
  for (const size_t size : {size_t{0}, bytes.size() / 2, bytes.size() - 1}) {
    resize_file(path, size);
    expect_recovery_or_blame("cut to " + std::to_string(size));
  }
  write_file(path, std::string(bytes.size(), '\xa5'));
  expect_recovery_or_blame("overwritten");
  std::vector<size_t> used;
  for (size_t offset = 0; offset < bytes.size(); ++offset) {
    if (bytes[offset] != 0) used.push_back(offset);
  }
  std::mt19937_64 random(1);
  for (int flips = soaking() ? 200 : 4; flips > 0; --flips) {
    // The end of the log is the part that is in use.
    const size_t offset = used[used.size() - 1 - random() % (GetParam() == "log" ? 1000 : used.size())];
    flip(GetParam(), offset, static_cast<int>(random() % 8));
    expect_recovery_or_blame("flipped at " + std::to_string(offset));
  }
  EXPECT_EQ(refusals_ == 0, GetParam() == "status");
}

INSTANTIATE_TEST_SUITE_P(, DamagedFile,
                         testing::Values("superblock", "log", "held.1", "status", "spans", "spans.sums",
                                         "names", "names.sums", "heap", "heap.sums"));

}  // namespace
}  // namespace nvtest
