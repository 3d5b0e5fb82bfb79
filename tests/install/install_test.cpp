// make install and uninstall, what they put in place, and programs from before the soname had a number.
#include "support/facts.h"
#include "support/features.h"
#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

using testing::StartsWith;

class Installing : public StoreFixture {
 protected:
  void SetUp() override {
    if (confined()) GTEST_SKIP() << "make needs the checkout, which may be closed to an ordinary user";
  }

  Result make(const std::string& target, const std::string& prefix,
              const std::string& destination = "") const {
    return Command(dir_,
                   {"make", "-C", source_dir(), "--assume-old=installable", "BUILD=" + build_dir().string(),
                    target, "PREFIX=" + prefix, "DESTDIR=" + destination})
        .run();
  }

  // With nothing of the build tree's in its environment.
  Command shell(const std::string& script) const {
    return Command(dir_, {"env", "-u", "LD_LIBRARY_PATH", "bash", "-euo", "pipefail", "-c", script})
        .env("PATH", prefix_ / "bin:/usr/bin:/bin")
        .env("PKG_CONFIG_PATH", prefix_ / "lib/pkgconfig")
        .env("P", prefix_)
        .as_ordinary_user();
  }

  const std::filesystem::path prefix_ = dir_ / "prefix";
};

TEST_F(Installing, AnOrdinaryUserRunsPigzAndRecoversTheBank) {
  ASSERT_TRUE(passed(make("install", prefix_, dir_ / "staged")));
  std::filesystem::rename(dir_ / "staged" / prefix_.relative_path(), prefix_);
  const Result leads_back = Command(dir_, {"grep", "-rIlF", "-e", source_dir() / "include", "-e",
                                           source_dir() / "src", "-e", build_dir(), "prefix"})
                                .run();
  EXPECT_EQ(leads_back.exit_code, 1) << leads_back;

  write_file(dir_ / "CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.13)
    project(bank C)
    find_package(nvthreads 1.0 REQUIRED)
    foreach(kind $ENV{KINDS})
      add_executable(${kind} bank.c)
      target_link_libraries(${kind} PRIVATE nvthreads::${kind})
    endforeach())");
  EXPECT_EQ(output_of(shell(R"(
    seq 200000 >input
    nvthreads run --stats stats.json -- pigz -p2 <input | gzip -d | cmp - input
    cp "$P/share/doc/nvthreads/examples/bank.c" .
    cc bank.c -o bank $(pkg-config --cflags --libs nvthreads)
    { cmake -S . -B out && cmake --build out; } >cmake.log
    ldd bank out/nvthreads | grep -cF "libnvthreads.so.1 => $P/lib/")")
                          .env("KINDS", has_feature("checked") ? "nvthreads;checked" : "nvthreads")),
            "2\n");
  if (has_feature("checked")) {
    EXPECT_EQ(output_of(shell(R"(
      cc bank.c -o checked $(pkg-config --cflags --libs nvthreads-checked)
      nm checked out/checked | grep -c 'U nvchecked_start')")),
              "2\n");
  }
  EXPECT_GT(json_integer(read_file(dir_ / "stats.json"), "threads"), 1);

  for (const std::string bank : {"./bank", "out/nvthreads"}) {
    Process process = shell("exec " + bank + " 1000000000").start();
    ASSERT_TRUE(process.wait_for_output("durable: 20000 ")) << process.err();
    kill_and_reap(process);
    EXPECT_THAT(output_of(shell(bank + " 0")), testing::MatchesRegex("recovered: [1-9].* \\(right\\)\n"));
  }
}

TEST_F(Installing, GivesManPagesAndCompletion) {
  ASSERT_TRUE(passed(make("install", prefix_)));
  const std::string page = output_of(shell("man --warnings -M $P/share/man nvthreads"));
  for (const SettingName& setting : setting_names()) EXPECT_THAT(page, HasSubstr(setting.variable));
  EXPECT_THAT(page, HasSubstr("snapshot [--json] [--remove] [--replica DIRECTORY] STORE NAME"));
  EXPECT_THAT(output_of(shell("man --warnings -M $P/share/man nvmalloc nvpool_attach smv_seal")),
              testing::AllOf(HasSubstr("void* nvmalloc(size_t size, const char* name);"),
                             HasSubstr("int nvpool_attach("), HasSubstr("int smv_seal(")));
  EXPECT_EQ(output_of(shell("nvthreads --version")),
            "nvthreads " + output_of(shell("pkg-config --modversion nvthreads")));

  EXPECT_EQ(output_of(shell(R"(
    . "$P/share/bash-completion/completions/nvthreads"
    offer() { COMP_WORDS=(nvthreads "$@") COMP_CWORD=$#; _nvthreads; echo "${COMPREPLY[*]}"; }
    offer ch; offer check --re; offer run --pa; offer run --pages ''; offer run --sync = u
    offer run --store ''; offer run -- pig; offer run -- pigz --pa)")),
            "check\n--repair --replica\n--pages --patch\nauto tracked private shared\nunlock\n"
            "\npigz\n\n");
}

TEST_F(Installing, UninstallRemovesOnlyWhatInstallMade) {
  const std::filesystem::path prefix = dir_ / "with a space";
  create_directories(prefix / "bin");
  ASSERT_TRUE(passed(make("install", prefix)));
  ASSERT_TRUE(passed(make("install", prefix)));
  EXPECT_TRUE(
      passed(shell("'with a space/bin/nvthreads' run -- grep -q 'a space/lib/libnv' /proc/self/maps").run()));
  write_file(prefix / "include/mine.h", "mine");
  ASSERT_TRUE(passed(make("uninstall", prefix)));
  EXPECT_EQ(output_of(shell("cd with*; find . | sort")), ".\n./bin\n./include\n./include/mine.h\n");
  EXPECT_THAT(make("uninstall", prefix).err, HasSubstr("has put nothing in"));
}

TEST_F(Installing, RefusesABadPlaceAndChangesNothing) {
  create_directories(prefix_ / "include");
  write_file(prefix_ / "include/petamem.h", "mine");
  write_file(dir_ / "file", "mine");
  for (const auto& [prefix, complaint] :
       std::map<std::string, std::string>{{prefix_, "petamem.h exists"},
                                          {dir_ / "file/x", "not a directory"},
                                          {dir_ / "a:b", "cannot hold"},
                                          {"relative", "absolute"}}) {
    const Result result = make("install", prefix);
    EXPECT_FALSE(result.ok());
    EXPECT_THAT(result.err, HasSubstr(complaint));
  }
  EXPECT_EQ(output_of(shell("find . -mindepth 1 | sort; cat prefix/include/*")),
            "./file\n./prefix\n./prefix/include\n./prefix/include/petamem.h\nmine");
}

TEST_F(Installing, AProgramWithTheOldSonameRunsByTheLinkAndGetsNoSecondCopy) {
  ASSERT_TRUE(passed(make("install", prefix_)));
  // The old release's stand-in is this library, with its soname cut short.
  std::string library = read_file(library_path());
  const std::string soname("libnvthreads.so.1\0", 18);
  for (size_t at = 0; (at = library.find(soname, at)) != std::string::npos;) library[at + 15] = '\0';
  create_directory(dir_ / "old");
  write_file(dir_ / "old/libnvthreads.so", library);
  ASSERT_THAT(output_of(shell(R"(
    cc "$P/share/doc/nvthreads/examples/bank.c" -o bank -I "$P/include" -L old -lnvthreads -Wl,-rpath,"$PWD/old"
    ./bank 0 >/dev/null
    readelf -d bank)")),
              HasSubstr("Shared library: [libnvthreads.so]"));

  EXPECT_TRUE(
      was_refused(shell("cp $P/lib/libnvthreads.so .; LD_PRELOAD=$PWD/libnvthreads.so ./bank 0").run(),
                  {"two copies", "old/libnvthreads.so"}));

  // A program that is under way must not start again.
  write_file(dir_ / "loader.c", R"(#include <dlfcn.h>
    #include <unistd.h>
    int main(void) { return write(1, "once", 4) != 4 || !dlopen("old/libnvthreads.so", RTLD_NOW); })");
  const Result late = shell("cc loader.c -o loader; LD_PRELOAD=$P/lib/libnvthreads.so ./loader").run();
  EXPECT_EQ(late.out, "once");
  EXPECT_TRUE(is_one_message(late.err, {"two copies"}));

  int transfers = 0;
  for (const std::string start :
       {"LD_LIBRARY_PATH=$P/lib", "LD_LIBRARY_PATH=$P/lib LD_PRELOAD=$P/lib/libnvthreads.so",
        "LD_LIBRARY_PATH=$P/lib nvthreads run --"}) {
    EXPECT_THAT(output_of(shell(start + " ./bank 20000")),
                StartsWith("reopened: " + std::to_string(transfers) + " "))
        << start;
    transfers += 20000;
  }
}

}  // namespace
}  // namespace nvtest
