// Keeping a second writer out. A writer on another NFS client holds only the lock on `writer.lock`, and one
// of release 8f8cea6 only that on the directory, so these tests hold each of the two alone.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "support/ordinary_user.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class StoreLocks : public StoreFixture {
 protected:
  static Descriptor open_to_lock(const std::filesystem::path& path) {
    const int flags = is_directory(path) ? O_RDONLY : O_RDWR | O_CREAT;
    return Descriptor(or_throw(open(path.c_str(), flags | O_CLOEXEC, 0600), path));
  }

  static Descriptor take(const std::filesystem::path& path) {
    Descriptor file = open_to_lock(path);
    or_throw(flock(file.get(), LOCK_EX | LOCK_NB), path);
    return file;
  }

  static bool is_taken(const std::filesystem::path& path) {
    return exists(path) && flock(open_to_lock(path).get(), LOCK_SH | LOCK_NB) != 0;
  }

  static testing::AssertionResult is_kept_out(Command command) {
    return was_refused(command.env("NVTHREADS_WAIT", "0").run(), {"in use"});
  }

  const std::filesystem::path replica_ = dir_ / "replica";
};

TEST_F(StoreLocks, AProgramHoldsBothOnEachMirror) {
  Process holder = program({"api/counter", "hold"}).env("NVTHREADS_REPLICA", replica_).start();
  ASSERT_TRUE(holder.wait_for_output("\n")) << holder.err();
  for (const auto& mirror : {store_, replica_}) {
    EXPECT_TRUE(is_taken(mirror / "writer.lock")) << mirror;
    EXPECT_TRUE(is_taken(mirror)) << mirror;
  }
  std::filesystem::remove(replica_ / "writer.lock");
  EXPECT_TRUE(eventually([&] { return is_taken(replica_ / "writer.lock"); }));
  kill_and_reap(holder);
}

TEST_F(StoreLocks, EitherAloneKeepsOutProgramsAndTools) {
  ASSERT_EQ(output_of(program({"api/counter"})), "run 1\n");
  for (const auto& path : {store_ / "writer.lock", store_}) {
    SCOPED_TRACE(path);
    const Descriptor lock = take(path);
    const auto before = fingerprint(store_);
    EXPECT_TRUE(is_kept_out(program({"api/counter"})));
    EXPECT_TRUE(is_kept_out(program({"api/counter"}).env("NVTHREADS_FRESH", "1")));
    EXPECT_TRUE(is_kept_out(tool({"recover", store_})));
    EXPECT_TRUE(is_kept_out(tool({"gc", "--free", store_})));
    EXPECT_TRUE(is_kept_out(tool({"check", "--repair", store_})));
    EXPECT_EQ(json_string(inspect(), "state"), "in use");
    EXPECT_EQ(fingerprint(store_), before);
  }
  EXPECT_EQ(output_of(program({"api/counter"})), "run 2\n");
}

TEST_F(StoreLocks, AWriterThatHasLostThemAcknowledgesNothing) {
  ASSERT_EQ(output_of(program({"api/counter"}).env("NVTHREADS_STORE", "other")), "run 1\n");
  for (const char* pages : {"tracked", "private", "shared"}) {
    remove_tree(store_);
    Process first = program({"store/syncer"}).env("NVTHREADS_PAGES", pages).piped_stdin().start();
    ASSERT_TRUE(first.wait_for_output("synced\n")) << first.err();
    // What another node does once the server has given it the lock.
    write_file(store_ / "writer.lock", read_file(dir_ / "other/writer.lock"));
    const std::string superblock = read_file(store_ / "superblock");
    first.close_input();
    const Result result = first.wait();
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_EQ(result.out, "synced\nInput/output error\n");
    EXPECT_THAT(result.err, HasSubstr("has lost its lock"));
    EXPECT_EQ(read_file(store_ / "superblock"), superblock);
  }
}

TEST_F(StoreLocks, ADirectoryThatAnotherNodeIsFillingIsLeftToIt) {
  ASSERT_EQ(output_of(program({"api/counter"})), "run 1\n");
  create_directory(replica_);
  const Descriptor lock = take(replica_ / "writer.lock");
  EXPECT_TRUE(is_kept_out(program({"api/counter"}).env("NVTHREADS_STORE", replica_)));
  EXPECT_TRUE(is_kept_out(program({"api/counter"}).env("NVTHREADS_REPLICA", replica_)));
  EXPECT_TRUE(is_kept_out(tool({"backup", store_, replica_})));
  EXPECT_EQ(fingerprint(replica_).size(), 1);
}

TEST_F(StoreLocks, ADirectoryThatIsRefusedGainsNoFile) {
  create_directory(store_);
  write_file(store_ / "notes", "mine");
  EXPECT_TRUE(was_refused(program({"api/counter"}).run(), {"not a store"}));
  EXPECT_TRUE(was_refused(tool({"recover", store_}).run(), {"not a store"}));
  EXPECT_EQ(fingerprint(store_).size(), 1);
}

TEST_F(StoreLocks, ThatRootMakesLeaveTheStoreToItsOwner) {
  if (geteuid() != 0) GTEST_SKIP() << "it takes two users";
  ASSERT_EQ(output_of(program({"api/counter"})), "run 1\n");
  std::filesystem::remove(store_ / "writer.lock");
  give_to_ordinary_user(store_);
  ASSERT_EQ(output_of(program({"api/counter"})), "run 2\n");
  struct stat status = {};
  ASSERT_EQ(stat((store_ / "writer.lock").c_str(), &status), 0);
  EXPECT_EQ(status.st_uid, kOrdinaryId);
}

}  // namespace
}  // namespace nvtest
