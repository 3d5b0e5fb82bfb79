// A store or a setting that cannot be used gets one line that names the cause, and nothing is harmed.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::StartsWith;

class StoreErrors : public StoreFixture {
 protected:
  // As an ordinary user, because root ignores permissions.
  Command impatient(const Arguments& arguments) const {
    return program(arguments).env("NVTHREADS_WAIT", "0").as_ordinary_user();
  }

  // Both ways to meet the error: the message that ends a program, and nvopen()'s errno and nverror().
  void expect_refusal(const std::string& cause, const std::string& errno_pattern) const {
    const Result result = impatient({"api/counter"}).run();
    EXPECT_TRUE(was_refused(result, {store_, cause}));
    EXPECT_EQ(result.exit_code, 1);
    EXPECT_THAT(
        output_of(impatient({"api/opener", store_})),
        AllOf(testing::MatchesRegex(errno_pattern + " [^\n]+\n"), HasSubstr(store_), HasSubstr(cause)));
  }

  void expect_harmless_refusal(const std::string& cause, const std::string& errno_pattern) const {
    const auto before = fingerprint(store_);
    expect_refusal(cause, errno_pattern);
    EXPECT_EQ(fingerprint(store_), before);
  }

  void make_crashed_store() const { ASSERT_TRUE(was_killed(impatient({"api/counter", "crash"}).run())); }

  static void make_read_only(const fs::path& path) {
    fs::permissions(path, fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write,
                    fs::perm_options::remove);
  }
};

TEST_F(StoreErrors, InUse) {
  Process holder = hold_store();
  expect_refusal("in use", "EBUSY");
  EXPECT_TRUE(was_refused(impatient({"api/counter"}).env("NVTHREADS_FRESH", "1").run(), {store_, "in use"}));
  EXPECT_TRUE(was_refused(program({"api/counter"}).env("NVTHREADS_WAIT", "0.2").run(), {store_, "in use"}));
  kill_and_reap(holder);
  EXPECT_EQ(output_of(program({"api/counter"})), "run 2, after a crash\n");
}

TEST_F(StoreErrors, AWriterThatIsDyingIsWaitedFor) {
  Process holder = hold_store();
  Process next = program({"api/counter"}).start();
  holder.signal(SIGKILL);
  const Result result = next.wait();
  EXPECT_TRUE(ran_quietly(result));
  EXPECT_EQ(result.out, "run 2, after a crash\n");
}

TEST_F(StoreErrors, AnUnwritableDirectory) {
  fs::create_directory(store_);
  make_read_only(store_);
  expect_harmless_refusal("Permission denied", "EACCES");
}

TEST_F(StoreErrors, AnUnwritableStore) {
  make_crashed_store();
  for (const auto& entry : fs::directory_iterator(store_)) make_read_only(entry.path());
  make_read_only(store_);
  expect_harmless_refusal("Permission denied", "EACCES");
}

TEST_F(StoreErrors, AnUnwritableParent) {
  fs::create_directory(dir_ / "closed");
  make_read_only(dir_ / "closed");
  EXPECT_TRUE(was_refused(impatient({"api/counter"}).env("NVTHREADS_STORE", "closed/store").run(),
                          {"closed/store", "Permission denied"}));
}

TEST_F(StoreErrors, ADirectoryOfOtherFilesIsNotAStore) {
  fs::create_directory(store_);
  write_file(store_ / "thesis.tex", "years of work");
  write_file(store_ / "log", "a file of the user's that has the name of one of ours");
  const auto before = fingerprint(store_);
  expect_refusal("not a store", "EINVAL");
  EXPECT_TRUE(
      was_refused(program({"api/counter"}).env("NVTHREADS_FRESH", "1").run(), {store_, "not a store"}));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(StoreErrors, AFileIsNotAStore) {
  write_file(store_, "years of work");
  EXPECT_TRUE(was_refused(program({"api/counter"}).env("NVTHREADS_FRESH", "1").run(), {store_}));
  EXPECT_THAT(program({"api/counter"}).run().err, testing::ContainsRegex("not a store|Not a directory"));
  EXPECT_THAT(output_of(program({"api/opener", store_})), StartsWith("ENOTDIR "));
  EXPECT_EQ(read_file(store_), "years of work");
}

TEST_F(StoreErrors, ARuinedSuperblockIsNotTakenForANewStore) {
  make_crashed_store();
  write_file(store_ / "superblock", std::string(fs::file_size(store_ / "superblock"), 'x'));
  expect_harmless_refusal("superblock", "(EIO|EINVAL)");
}

TEST_F(StoreErrors, ALostLogIsNotTakenForNothingToRecover) {
  make_crashed_store();
  fs::remove(store_ / "log");
  expect_harmless_refusal("/log", "EIO");
}

TEST_F(StoreErrors, NvopenMayBeTriedAgainButOpensOneStoreOnly) {
  write_file(dir_ / "file", "");
  EXPECT_THAT(output_of(program({"api/opener", "file", "first", "second"})),
              testing::MatchesRegex("ENOTDIR [^\n]+\nopened\nEALREADY [^\n]+\n"));
  EXPECT_FALSE(fs::exists(dir_ / "second"));
}

TEST_F(StoreErrors, AMistypedValueListsTheValidOnes) {
  const std::map<std::string, Arguments> choices = {
      {"NVTHREADS_PAGES", {"auto", "tracked", "private", "shared"}},
      {"NVTHREADS_STORES", {"auto", "bytes", "pages"}},
      {"NVTHREADS_PERSIST", {"named", "heap", "none"}},
      {"NVTHREADS_SYNC", {"background", "unlock"}},
      {"NVTHREADS_SIMD", {"auto", "avx512", "avx2", "sse2"}},
      {"NVTHREADS_FRESH", {"0", "1"}},
      {"NVTHREADS_PATCH", {"0", "1"}},
  };
  for (auto [variable, words] : choices) {
    words.push_back(variable);
    EXPECT_TRUE(was_refused(program({"api/counter"}).env(variable, "maybe").run(), words));
  }
  EXPECT_FALSE(fs::exists(store_));
}

TEST_F(StoreErrors, AMalformedNumberIsNotGuessedAt) {
  for (const char* variable : {"NVTHREADS_LOG_SIZE", "NVTHREADS_INTERVAL", "NVTHREADS_WAIT"})
    for (const char* value : {"12 apples", "-1", "M"})
      EXPECT_TRUE(was_refused(program({"api/counter"}).env(variable, value).run(), {variable})) << value;
  EXPECT_TRUE(was_refused(program({"api/counter"}).env("NVTHREADS_LOG_SIZE", "99999999999999999999G").run(),
                          {"NVTHREADS_LOG_SIZE"}));
}

TEST_F(StoreErrors, AMistypedNameListsTheValidOnes) {
  EXPECT_TRUE(was_refused(program({"api/counter"}).env("NVTHREADS_PAGSE", "private").run(),
                          {"NVTHREADS_PAGSE", "PAGES", "LOG_SIZE"}));
}

TEST_F(StoreErrors, AMistypedSettingStopsAPreloadedProgramBeforeMain) {
  EXPECT_TRUE(was_refused(Command(dir_, {"echo", "main ran"}).preload().env("NVTHREADS_SYNC", "always").run(),
                          {"NVTHREADS_SYNC", "background", "unlock"}));
}

TEST_F(StoreErrors, SoDoesAMistakeInTheProgramsOwnOptions) {
  EXPECT_TRUE(
      was_refused(program({"store/mistyped_options"}).run(), {"auto", "tracked", "private", "shared"}));
}

}  // namespace
}  // namespace nvtest
