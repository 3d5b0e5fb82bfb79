// Unmodified programs are killed at random and resumed, and end with the output of an undisturbed run.
#include <random>
#include <set>

#include "resume/fixture.h"
#include "support/json.h"
#include "support/mode.h"
#include "support/real_input.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

struct Workload {
  std::string name;
  std::vector<std::string> arguments;
  std::vector<std::string> preparation = {};
};

std::ostream& operator<<(std::ostream& stream, const Workload& workload) { return stream << workload.name; }

constexpr const char* kThreadedScript = R"python(
import hashlib, queue, sqlite3, threading, zlib
work, done = queue.Queue(4), {}
def worker():
    while item := work.get():
        done[item[0]] = hashlib.sha256(zlib.compress(item[1])).hexdigest()
threads = [threading.Thread(target=worker) for _ in range(3)]
for thread in threads: thread.start()
with open("input", "rb") as file:
    while block := file.read(1 << 16):
        work.put((file.tell(), block))
        print(file.tell(), flush=True)
for thread in threads: work.put(None)
for thread in threads: thread.join()
with sqlite3.connect("sums.db") as database:
    database.execute("create table sums (offset, sum)")
    database.executemany("insert into sums values (?, ?)", sorted(done.items()))
)python";

// Each finds a file "input", and writes to its standard output or its directory.
std::vector<Workload> workloads() {
  std::vector<Workload> all = {
      {"xz", {"xz", "-T2", "-0", "--block-size=1MiB", "input"}},
      {"zstd", {"zstd", "-q", "-T2", "-9", "-B1M", "input"}},
      {"pigz", {"pigz", "-n", "-p2", "-c", "input"}},
      {"x264",
       {"x264", "--quiet", "--no-progress", "--threads=2", "--preset=veryfast", "--input-res=512x512",
        "--demuxer=raw", "-o", "video.mkv", "input"}},
      {"python", {"/usr/bin/python3", "-c", kThreadedScript}},
      {"openmp", {program_path("resume/killed/openmp")}},
      {"single_threaded_gzip", {"gzip", "-n", "input"}},
      {"shuffle", {program_path("resume/killed/shuffle"), soaking() ? "5000" : "400"}},
  };
  for (const char* suite : {"phoenix", "parsec"}) {
    for (const auto& source : fs::directory_iterator(source_dir() / "bench" / suite)) {
      if (source.path().extension() != ".c" || read_file(source).find("bench_main") == std::string::npos)
        continue;
      const std::string name = source.path().stem();
      const std::string program = build_dir() / "bench" / suite / name;
      const std::string size = soaking() ? "medium" : "small";
      all.push_back({name, {program, "run", size, ".", "2"}, {program, "prepare", size, "."}});
    }
  }
  std::ranges::sort(all, {}, &Workload::name);
  return all;
}

class KilledJob : public testing::TestWithParam<Workload> {
 protected:
  // A disk that discards is slow to delete all these stores.
  static TempDir make_directory() { return TempDir(soaking() ? fs::temp_directory_path() : "/dev/shm"); }

  static void prepare(const TempDir& dir) {
    if (!GetParam().preparation.empty()) {
      EXPECT_TRUE(Command(dir, GetParam().preparation).run().ok());
      return;
    }
    fs::copy(real_input(), dir / "input");
    if (!soaking()) fs::resize_file(dir / "input", 3 << 20);
  }

  static void expect_same_files(const TempDir& dir, const TempDir& native) {
    std::set<fs::path> names;
    for (const TempDir* each : {&dir, &native}) {
      for (const auto& entry : fs::directory_iterator(each->path())) names.insert(entry.path().filename());
    }
    for (const fs::path& name : names) {
      ASSERT_TRUE(exists(dir / name) && exists(native / name)) << name;
      if (!is_regular_file(dir / name) || file_size(dir / name) + file_size(native / name) == 0) continue;
      EXPECT_TRUE(are_identical(read_file(dir / name), read_file(native / name))) << name;
    }
  }
};

// No run gets a third of the time that the job takes, at first. That grows, so that the job ends on any
// machine.
TEST_P(KilledJob, EndsAsAnUndisturbedRunDoes) {
  const TempDir native = make_directory();
  prepare(native);
  const Clock::time_point start = Clock::now();
  const Result undisturbed = Command(native, GetParam().arguments).run();
  const std::chrono::duration<double> length = Clock::now() - start;
  ASSERT_TRUE(undisturbed.ok()) << undisturbed.err;
  write_file(native / "out", undisturbed.out);

  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (long resumes = 0, jobs = 0; resumes < (soaking() ? 20 : 4) && !HasFailure(); ++jobs) {
    ASSERT_LT(jobs, 100) << "the killed runs start again, and do not resume";
    const TempDir dir = make_directory();
    prepare(dir);
    Command command =
        job(dir, GetParam().arguments, soaking() ? "0.05" : "0.005").env("NVTHREADS_STATS", "stats");
    // A job that is killed as it exits has nothing left to resume.
    for (auto longest = length / 3;
         !exists(dir / "stats") || exists(dir / "store/finished") || exists(dir / "store/superblock");
         longest *= 1.1) {
      Process process = command.env("NVTHREADS_TRACKING", random() % 2 == 0 ? "kernel" : "checksums").start();
      std::this_thread::sleep_for(longest * std::uniform_real_distribution()(random));
      process.signal(SIGKILL);
      const Result result = process.wait();
      ASSERT_TRUE((result.ok() || result.signal == SIGKILL) &&
                  without_resuming(result.err).find("nvthreads") == std::string::npos)
          << result;
      ASSERT_EQ(process.left_behind(), std::vector<pid_t>());
    }
    resumes += json_integer(read_file(dir / "stats"), "resumes");
    for (const char* ours : {"stats", "store"}) remove_tree(dir / ours);
    expect_same_files(dir, native);
  }
}

INSTANTIATE_TEST_SUITE_P(, KilledJob, testing::ValuesIn(workloads()), testing::PrintToStringParamName());

}  // namespace
}  // namespace nvtest
