// Unmodified programs from the distribution do real work under the library, with the same results as without.
#include <gtest/gtest.h>

#include <csignal>

#include "real_programs/memcached.h"
#include "support/command.h"
#include "support/json.h"
#include "support/outcomes.h"
#include "support/paths.h"
#include "support/process_tree.h"
#include "support/real_input.h"

namespace nvtest {
namespace {

constexpr Duration kDeadline = std::chrono::seconds(120);

Command shell(const TempDir& dir, const std::string& script) { return {dir, {"sh", "-ec", script}}; }

// Like output_of(), for work that takes long, and whose output is no help in a failure's message.
std::string long_output_of(Result result) {
  std::string output = std::exchange(result.out, {});
  EXPECT_TRUE(ran_quietly(result));
  return output;
}

std::string long_output_of(const Command& command) { return long_output_of(command.run(kDeadline)); }

struct Tool {
  std::vector<std::string> arguments;
  size_t workers;  // The threads that it runs at once beside the first, at least.
};

Tool pigz() { return {{"pigz", "-p2", "-1", "-c"}, 2}; }

std::vector<Tool> tools() {
  return {
      pigz(),
      {{"lbzip2", "-n2", "-1", "-c"}, 2},
      {{"xz", "-T2", "-0", "--block-size=2MiB", "-c"}, 2},
      {{"zstd", "-T2", "-3", "-c"}, 2},
      {{"sort", "--parallel=2", "--buffer-size=200M"}, 1},
  };
}

std::ostream& operator<<(std::ostream& stream, const Tool& tool) { return stream << tool.arguments[0]; }

Command command_for(const TempDir& dir, const Tool& tool) {
  return Command(dir, tool.arguments).arg(real_input());
}

// `command` is the tool's, with any settings that select `pages`.
void check_tool(const TempDir& dir, const Tool& tool, Command command, const std::string& pages) {
  Process process = command.preload().env("NVTHREADS_STATS", dir / "stats.json").start();
  size_t most_children = 0;
  eventually([&] {
    most_children = std::max(most_children, workers_of(process.pid()).size());
    return most_children >= tool.workers || !process.running();
  });
  EXPECT_GE(most_children, tool.workers) << "its threads should be child processes";

  const std::string output = long_output_of(process.wait(kDeadline));
  EXPECT_EQ(process.left_behind(), std::vector<pid_t>());
  EXPECT_TRUE(are_identical(output, long_output_of(command_for(dir, tool))));

  const std::string stats = read_file(dir / "stats.json");
  EXPECT_EQ(json_string(stats, "pages"), pages);
  EXPECT_GE(json_integer(stats, "threads"), tool.workers);
  EXPECT_GT(json_integer(stats, "log_bytes"), 0);
}

class RealTool : public testing::TestWithParam<Tool> {};

TEST_P(RealTool, MatchesNativeWithPrivatePages) {
  const TempDir dir;
  check_tool(dir, GetParam(), command_for(dir, GetParam()).env("NVTHREADS_PAGES", "private"), "private");
}

TEST_P(RealTool, MatchesNativeWithTrackedPages) {
  const TempDir dir;
  check_tool(dir, GetParam(), command_for(dir, GetParam()).env("NVTHREADS_PAGES", "tracked"), "tracked");
}

TEST_P(RealTool, MatchesNativeWithDefaultSettings) {
  const TempDir dir;
  check_tool(dir, GetParam(), command_for(dir, GetParam()), "shared");
}

INSTANTIATE_TEST_SUITE_P(, RealTool, testing::ValuesIn(tools()), testing::PrintToStringParamName());

TEST(RealPrograms, PrivatePagesWorkForAnOrdinaryUser) {
  const TempDir dir;
  check_tool(dir, pigz(), command_for(dir, pigz()).env("NVTHREADS_PAGES", "private").as_ordinary_user(),
             "private");
}

TEST(RealPrograms, JemallocIsPreloadedBesideTheLibrary) {
  const TempDir dir;
  const std::string native = long_output_of(command_for(dir, pigz()));
  for (const std::string& preloads :
       {library_path() + ":libjemalloc.so.2", "libjemalloc.so.2:" + library_path()}) {
    SCOPED_TRACE(preloads);
    EXPECT_TRUE(are_identical(long_output_of(command_for(dir, pigz()).env("LD_PRELOAD", preloads)), native));
  }
}

TEST(RealPrograms, GitPacksAndSearchesARepository) {
  const TempDir dir;
  long_output_of(shell(dir, R"(
    git -c init.defaultBranch=main init -q repository && cd repository
    git config user.name Test && git config user.email test@example.invalid && git config pack.threads 2
    cp -r /usr/include/linux . && git add . && git commit -qm first
    sed -i 's/struct/STRUCT/' linux/*.h && git commit -qam second)"));
  const auto git = [&](const std::string& arguments) {
    return shell(dir, "exec git -C repository " + arguments);
  };
  const std::string search = "grep --threads=2 -n ioctl HEAD HEAD~";
  const std::string matches = long_output_of(git(search));
  const std::string history = long_output_of(git("log -p"));

  long_output_of(git("gc -q").preload());
  EXPECT_EQ(long_output_of(git("count-objects")), "0 objects, 0 kilobytes\n");
  EXPECT_EQ(long_output_of(git("fsck --strict")), "");
  EXPECT_TRUE(are_identical(long_output_of(git("log -p")), history));
  EXPECT_TRUE(are_identical(long_output_of(git(search).preload()), matches));
}

TEST(RealPrograms, MakeRunsGccInParallel) {
  const TempDir dir;
  write_file(dir / "Makefile", "CFLAGS = -O2\nmain: main.o square.o cube.o\n");
  write_file(dir / "square.c", "int square(int x) { return x * x; }\n");
  write_file(dir / "cube.c", "int square(int);\nint cube(int x) { return x * square(x); }\n");
  write_file(dir / "main.c",
             "#include <stdio.h>\nint cube(int);\nint main(void) { printf(\"%d\", cube(3)); }\n");
  Command make(dir, {"make", "-j2", "--silent", "--always-make", "CC=gcc"});
  long_output_of(make);
  const std::string native = read_file(dir / "main");
  std::filesystem::remove(dir / "main");

  long_output_of(make.preload());
  EXPECT_TRUE(are_identical(read_file(dir / "main"), native));
  EXPECT_EQ(long_output_of(Command(dir, {dir / "main"})), "27");
}

TEST(RealPrograms, PythonUsesThreadsAndSubprocesses) {
  const TempDir dir;
  Command python(dir, {"python3", "-c", R"(
import concurrent.futures, hashlib, multiprocessing, subprocess, sys, zlib

def digest(index):
    with open(sys.argv[1], "rb") as file:
        file.seek(index << 20)
        packed = zlib.compress(file.read(1 << 20), 1)
    by_child = subprocess.run(["sha256sum"], input=packed, stdout=subprocess.PIPE, check=True).stdout
    assert by_child.startswith(hashlib.sha256(packed).hexdigest().encode())
    return by_child

with concurrent.futures.ThreadPoolExecutor(4) as threads:
    print(list(threads.map(digest, range(12))))
with multiprocessing.get_context("fork").Pool(2) as processes:
    print(processes.map(digest, range(4)))
)",
                       real_input()});
  const std::string native = long_output_of(python);
  EXPECT_EQ(long_output_of(python.preload()), native);
}

TEST(RealPrograms, MemcachedServesConcurrentClients) {
  const TempDir dir;
  const Result result = serve_clients(dir, memcached(dir));
  EXPECT_TRUE(ran_quietly(result));
}

}  // namespace
}  // namespace nvtest
