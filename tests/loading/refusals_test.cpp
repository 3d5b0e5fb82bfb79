// What the library cannot support gets a message that names it, and what crashes can be debugged. These tests
// build small programs of their own.
#include <sys/syscall.h>

#include "support/features.h"
#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

constexpr const char* kPrologue = R"(
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
static void* nothing(void* unused) { return unused; }
static void* crashing_worker(void* null) { return *(void* volatile*)null; }
static void start_threads(void) { pthread_t t; pthread_create(&t, 0, nothing, 0); pthread_join(t, 0); }
)";

class Refusals : public StoreFixture {
 protected:
  std::string build(const std::string& body, const Arguments& flags = {}) const {
    write_file(dir_ / "program.c", kPrologue + ("int main(void) {" + body + "}\n"));
    Command compile(dir_, {"cc", "-g", "-pthread", "program.c", "-o", "program"});
    for (const std::string& flag : flags) compile.arg(flag);
    EXPECT_TRUE(ran_quietly(compile.run()));
    return dir_ / "program";
  }

  Result preloaded(const std::string& body, const std::string& pages = "auto") const {
    return Command(dir_, {build(body)}).preload().env("NVTHREADS_PAGES", pages).run();
  }
};

TEST_F(Refusals, AStaticProgram) {
  EXPECT_TRUE(was_refused(tool({"run", "--", build("", {"-static"})}).run(), {"statically linked"}));
}

TEST_F(Refusals, AGoProgram) {
  const std::string program =
      build(R"(static const char marker[] __attribute__((used, section(".go.buildinfo"))) = "";)");
  EXPECT_TRUE(was_refused(tool({"run", "--", program}).run(), {"Go program"}));
}

TEST_F(Refusals, ASetuidProgram) {
  struct stat status {};
  if (stat("/usr/bin/passwd", &status) != 0 || (status.st_mode & S_ISUID) == 0)
    GTEST_SKIP() << "passwd is not setuid";
  EXPECT_TRUE(
      was_refused(tool({"run", "--", "/usr/bin/passwd", "--help"}).as_ordinary_user().run(), {"setuid"}));
}

TEST_F(Refusals, ASanitizerRuntime) {
  if (has_feature("ordinary")) GTEST_SKIP() << "ordinary threads serve it";
  for (const char* flag : {"-fsanitize=address", "-fsanitize=thread"}) {
    // AddressSanitizer would otherwise object first, to a library that is preloaded.
    const Command run = tool({"run", "--", build("start_threads();", {flag, "-no-pie"})})
                            .env("ASAN_OPTIONS", "verify_asan_link_order=0");
    EXPECT_TRUE(was_refused(run.run(), {"sanitizer"})) << flag;
  }
}

TEST_F(Refusals, Valgrind) {
  if (has_feature("ordinary")) GTEST_SKIP() << "ordinary threads serve it";
  EXPECT_TRUE(was_refused(
      Command(dir_, {"valgrind", "--quiet", "--tool=none", build("start_threads();")}).preload().run(),
      {"valgrind"}));
}

TEST_F(Refusals, ALibraryThatTheLoaderWouldSkip) {
  write_file(dir_ / "script", "#!/bin/sh\necho ran\n");
  std::filesystem::permissions(dir_ / "script", std::filesystem::perms::owner_all);
  for (const char* program : {"echo", "./script"}) {
    const char* script = R"(ulimit -v 20000; exec "$0" run -- "$1")";
    EXPECT_TRUE(was_refused(Command(dir_, {"sh", "-c", script, command_path(), program}).run(),
                            {"cannot preload", "ulimit -v is 20000"}));
  }
}

TEST_F(Refusals, ALibraryThatIsDamaged) {
  create_directory(dir_ / "bin");
  create_directory(dir_ / "lib");
  std::filesystem::copy_file(command_path(), dir_ / "bin/nvthreads");
  write_file(dir_ / "lib/libnvthreads.so", "");
  EXPECT_TRUE(was_refused(Command(dir_, {dir_ / "bin/nvthreads", "run", "--", "echo"}).run(),
                          {"cannot preload", "libnvthreads.so"}));
}

// The filter gives the answer of a kernel that lacks Syscall User Dispatch.
TEST_F(Refusals, AnOldKernel) {
  EXPECT_TRUE(was_refused(preloaded(R"(
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 22), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    start_threads();)"),
                          {"Linux 5.11"}));
}

TEST_F(Refusals, AFileSizeLimit) {
  const std::string limit = "setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 30, 1 << 30})";
  EXPECT_TRUE(was_refused(preloaded(limit + "; start_threads();"), {"file size limit"}));
  EXPECT_TRUE(was_refused(preloaded("start_threads(); return " + limit + " != 0;"), {"file size limit"}));
}

TEST_F(Refusals, AFutexInAPrivateHeap) {
  const std::string body = "start_threads(); syscall(SYS_futex, calloc(1, 4), FUTEX_WAKE_PRIVATE, 1);";
  EXPECT_TRUE(was_refused(preloaded(body, "private"), {"futex", "NVTHREADS_PAGES=tracked or shared"}));
  EXPECT_TRUE(ran_quietly(preloaded(body, "tracked")));
  EXPECT_TRUE(ran_quietly(preloaded(body)));
}

TEST_F(Refusals, ARingBesideAHeapThatIsLoggedAtEachRelease) {
  if (confined() || (syscall(SYS_io_uring_setup, 0, nullptr) < 0 && (errno == EPERM || errno == ENOSYS)))
    GTEST_SKIP() << "io_uring is denied here";
  for (const char* pages : {"tracked", "private"}) {
    const Result result =
        Command(dir_, {program_path("conformance/ring/wait")}).preload().env("NVTHREADS_PAGES", pages).run();
    EXPECT_TRUE(was_refused(result, {"io_uring", "NVTHREADS_PAGES=shared"})) << pages;
  }
}

TEST_F(Refusals, UnmappingTheHeap) {
  EXPECT_TRUE(was_refused(preloaded("start_threads(); munmap(valloc(4096), 4096);"),
                          {"munmap", "persistent memory"}));
}

TEST_F(Refusals, ADoubleFree) {
  EXPECT_TRUE(was_refused(preloaded("void* volatile p = malloc(8); free(p); free(p);"), {"freed twice"}));
}

class Debugging : public Refusals {};

// Main exits while the backtrace is being printed, and must not turn the crash into a success.
TEST_F(Debugging, ACrashPrintsABacktraceAndKeepsItsStatus) {
  const Result result = preloaded(
      "pthread_t t; pthread_create(&t, 0, crashing_worker, 0); while (lseek(2, 0, SEEK_END) <= 0) continue;");
  EXPECT_EQ(result.signal, SIGSEGV) << result;
  EXPECT_THAT(result.err, testing::ContainsRegex("crashed with SIGSEGV.*#0 0x[0-9a-f]+ crashing_worker"));
}

TEST_F(Debugging, GdbStopsAtABreakpointInEachThreadAndGoesOn) {
  Command gdb(dir_, {"gdb", "-nx", "-batch", "-x", source_dir() / "scripts/nvthreads.gdb", "-ex",
                     "set exec-wrapper " + command_path() + " run --"});
  for (const char* command :
       {"break main", "run", "thread-break nothing", "continue", "backtrace", "next", "continue", "continue"})
    gdb.arg("-ex").arg(command);
  const Result result = gdb.arg(build("start_threads(); start_threads(); return 7;")).run();
  EXPECT_THAT(result.out, testing::ContainsRegex(
                              "#0 +nothing \\(unused=0x0\\).*Breakpoint 2, nothing.*exited with code 07"))
      << result;
}

}  // namespace
}  // namespace nvtest
