// Each setting takes effect or is refused, in each kind of program, and however nvthreads_options is built.
#include <gmock/gmock.h>

#include "support/facts.h"
#include "support/features.h"
#include "support/json.h"
#include "support/mode.h"
#include "support/outcomes.h"
#include "support/paths.h"

namespace nvtest {
namespace {

class SettingEffects : public testing::Test {
 protected:
  void SetUp() override {
    if (confined()) GTEST_SKIP() << "it compiles from the checkout, which may be closed to an ordinary user";
  }

  // Runs a shell's command that has $counters, the library's flags in $linked, and `checked` to compile with.
  static Result build(const TempDir& dir, const std::string& command) {
    const std::string prologue =
        R"(counters="-D_GNU_SOURCE -I$0/include $0/tests/settings/counters.c"; export PKG_CONFIG_PATH=$1; )"
        R"sh(linked="-Wl,--no-as-needed $(pkg-config --cflags --libs nvthreads)"; )sh"
        R"(checked() { cc "$@" $(pkg-config --cflags --libs nvthreads-checked); }; )";
    return Command(dir, {"sh", "-ec", prologue + command, source_dir(), build_dir() / "lib/pkgconfig"}).run();
  }

  // Each starts a thread, and exits with 0.
  static std::string program(const std::string& kind) {
    static const TempDir dir;
    static const std::map<std::string, std::string> commands = {
        {"plain", "cc $counters -pthread"},
        {"files", "cc $counters -pthread -DFILES"},
        {"malloc", "cc $counters -pthread -Wl,--no-as-needed -l:libjemalloc.so.2"},
        {"names", "cc $counters -DNAMES $linked"},
        {"views", "cc $counters -DVIEWS $linked"},
        {"spaces", "cc $counters -DSPACES $linked"},
        {"checked", "checked $counters -DNAMES"},
        {"parent", R"(echo 'int main(int c, char** v) { nvmalloc(1, "x"); return system(v[1]) != 0; }' |
                      checked -include nvthreads.h -include stdlib.h -x c - -x none)"}};
    if (!exists(dir / kind)) {
      EXPECT_TRUE(passed(build(dir, commands.at(kind) + " -o " + kind)));
    }
    return dir / kind;
  }

  static Command in(const TempDir& dir, Arguments arguments) {
    write_file(dir / "spared", "");
    return {dir, std::move(arguments)};
  }

  static Result run_with(const TempDir& dir, Arguments flags, const Arguments& command) {
    flags.insert(flags.begin(), {command_path(), "run"});
    flags.emplace_back("--");
    flags.insert(flags.end(), command.begin(), command.end());
    return in(dir, flags).run();
  }
};

struct KindOfRun {
  const char* program;
  Arguments flags;
  const char* feature = "";
};

struct SettingCase {
  Arguments flags;  // The last is the one that is tried.
  // For each kind: + takes effect, and - is refused.
  std::string cells;
  const char* file = nullptr;  // That then exists.
  const char* key = nullptr;   // Of the statistics, which then has this value.
  const char* value = nullptr;
  bool is_for_reader = false;  // It needs a store with a snapshot, and shows as a refused write.
};

bool is_in_this_build(const std::string& flag) {
  static const std::map<std::string, std::string> features = {
      {"--files", "files"},        {"--resume", "resume"},    {"--output", "resume"},
      {"--stop-signal", "resume"}, {"--keep", "resume"},      {"--from", "resume"},
      {"--views", "views"},        {"--policy", "views"},     {"--identity", "spaces"},
      {"--quarantine", "checked"}, {"--dangling", "checked"}, {"--threads", "ordinary"},
      {"--read-only", "readers"},  {"--snapshot", "readers"}, {"--load", "resume"},
      {"--tracking", "resume"}};
  const auto found = features.find(flag.substr(0, flag.find('=')));
  return found == features.end() || has_feature(found->second);
}

TEST_F(SettingEffects, EachTakesEffectOrIsRefusedInEachKindOfProgram) {
  const std::vector<KindOfRun> kinds = {{"plain", {}},
                                        {"malloc", {}},
                                        {"names", {}},
                                        {"views", {}, "views"},
                                        {"spaces", {}, "spaces"},
                                        {"checked", {}, "checked"},
                                        {"files", {"--files=data"}, "files"},
                                        {"plain", {"--resume", "--output=/dev/null"}, "resume"},
                                        {"plain", {"--views=audit"}, "views"},
                                        {"names", {"--persist=none"}}};
  const std::vector<SettingCase> cases = {
      {{"--store=kept"}, "+-+-++++--", "kept"},
      {{"--store=kept", "--replica=copy"}, "+-+-++++--", "copy"},
      {{"--replica=copy"}, "--+-++++--", "copy"},
      {{"--persist=none"}, "++++++--++", nullptr, "pages", "none"},
      {{"--persist=heap"}, "+-++++-+-+"},
      {{"--pages=tracked"}, "+-+-+++---", nullptr, "pages", "tracked"},
      {{"--stores=bytes"}, "--+-++----"},
      {{"--pages=tracked", "--stores=pages"}, "+-+-+++---"},
      {{"--pages=shared", "--stores=pages"}, "----------"},
      {{"--pages=private"}, "+-+-+++---", nullptr, "pages", "private"},
      {{"--pages=shared"}, "+-+-++++--", nullptr, "pages", "shared"},
      {{"--sync=unlock"}, "+-+-+++---"},
      {{"--interval=1"}, "+-+-++++--"},
      {{"--log-size=1M"}, "+-+-++++--"},
      {{"--wait=0"}, "+++++++++-"},
      {{"--fresh"}, "+-+-++++--"},
      {{"--files=data"}, "+++-+-+---"},
      {{"--output=/dev/null", "--resume"}, "++-----+--"},
      {{"--output=out"}, "-------+--", "out"},
      {{"--load=first"}, "-------+--"},
      {{"--stop-signal=TERM"}, "-------+--"},
      {{"--tracking=kernel"}, "-------+--"},
      {{"--keep=2"}, "-------+--"},
      {{"--from=1"}, "----------"},
      {{"--views=audit"}, "+-++++--++"},
      {{"--policy=sites"}, "--------+-", "sites"},
      {{"--identity=/other"}, "----+-----"},
      {{"--nvm-delay-ns=1"}, "+-+-+++---"},
      {{"--stats=figures"}, "++++++++++", "figures"},
      {{"--simulation=."}, "----------"},
      {{"--patch=0"}, "++++++++++"},
      {{"--patch=1"}, "++++++++-+"},
      {{"--checks=0"}, "+++++-++++"},
      {{"--checks=1"}, "+-+-+++--+"},
      {{"--quarantine=16M"}, "-----+----"},
      {{"--dangling=stop"}, "-----+----"},
      {{"--threads=ordinary"}, "+++------+"},
      {.flags = {"--store=kept", "--read-only"}, .cells = "--+-+-----", .is_for_reader = true},
      {.flags = {"--store=kept", "--snapshot=then"}, .cells = "--+-+-----", .is_for_reader = true},
      {{"--keys=0"}, "++++++++++"},
      {{"--simd=sse2"}, "++++++++++", nullptr, "simd", "sse2"},
  };
  for (const SettingName& setting : setting_names()) {
    const auto tries_it = [&](const SettingCase& each) {
      return each.flags.back().starts_with(setting.flag);
    };
    EXPECT_TRUE(std::ranges::any_of(cases, tries_it)) << setting.flag;
  }
  for (const SettingCase& each : cases) {
    if (!is_in_this_build(each.flags.back())) continue;
    std::string found;
    std::string wanted;
    for (size_t column = 0; column < kinds.size(); ++column) {
      const KindOfRun& kind = kinds[column];
      if (!has_feature(kind.feature)) continue;
      wanted += each.cells.at(column);
      const TempDir dir("/dev/shm");
      if (each.is_for_reader && each.cells[column] == '+') {
        ASSERT_TRUE(passed(run_with(dir, {"--store=kept"}, {program(kind.program)})));
        ASSERT_TRUE(passed(in(dir, {command_path(), "snapshot", "kept", "then"}).run()));
      }
      Arguments flags = kind.flags;
      flags.emplace_back("--stats=statistics");
      flags.insert(flags.end(), each.flags.begin(), each.flags.end());
      const Result result = run_with(dir, flags, {program(kind.program)});
      // A job that has finished leaves no store.
      const bool is_job = std::ranges::count(flags, "--resume") != 0;
      const bool is_shown =
          result.ok() && (each.file == nullptr || is_job || exists(dir / each.file)) &&
          (each.key == nullptr || json_string(read_file(dir / "statistics"), each.key) == each.value);
      const bool only_reads = result.err.find("only reads the store") != std::string::npos;
      found += (each.is_for_reader ? only_reads : is_shown) ? '+'
               : was_refused(result, {"NVTHREADS_"})        ? '-'
                                                            : '!';
    }
    EXPECT_EQ(found, wanted) << each.flags.back();
  }
}

TEST_F(SettingEffects, AWrapperAndItsOtherProgramsPassOnWhatIsMeantForOne) {
  SKIP_WITHOUT_FEATURE("checked");
  SKIP_WITHOUT_FEATURE("views");
  const TempDir dir("/dev/shm");
  const std::string script = "mkdir made; " + program("malloc") + "; " + program("checked") + "; rmdir made";
  EXPECT_TRUE(
      ran_quietly(run_with(dir, {"--quarantine=1M", "--pages=shared"}, {"env", "sh", "-ec", script})));
  EXPECT_TRUE(was_refused(run_with(dir, {"--quarantine=1M"}, {"sh", "-c", program("names") + " || exit"}),
                          {"NVTHREADS_QUARANTINE", "checked"}));
  EXPECT_TRUE(was_refused(run_with(dir, {"--policy=sites"}, {"sh", "-c", "echo ran"}), {"NVTHREADS_POLICY"}));
}

TEST_F(SettingEffects, WhatAProgramHadAUseForDoesNotStopItsChildren) {
  SKIP_WITHOUT_FEATURE("checked");
  SKIP_WITHOUT_FEATURE("views");
  const TempDir dir("/dev/shm");
  EXPECT_TRUE(ran_quietly(in(dir, {program("parent"), program("views")})
                              .env({{"NVTHREADS_QUARANTINE", "1M"}, {"NVTHREADS_PAGES", "shared"}})
                              .run()));
}

TEST_F(SettingEffects, APreloadedProgramIsRefusedAtItsFirstThread) {
  SKIP_WITHOUT_FEATURE("views");
  const TempDir dir("/dev/shm");
  EXPECT_TRUE(was_refused(
      in(dir, {"sh", "-c", program("plain") + " || exit"}).preload().env("NVTHREADS_POLICY", "sites").run(),
      {"NVTHREADS_POLICY", "NVTHREADS_VIEWS"}));
  EXPECT_TRUE(was_refused(in(dir, {program("malloc")}).preload().env("NVTHREADS_SYNC", "unlock").run(),
                          {"NVTHREADS_SYNC", "malloc"}));
}

TEST_F(SettingEffects, AnInterpreterIsRefusedAFlagAtItsFirstThread) {
  SKIP_WITHOUT_FEATURE("checked");
  SKIP_WITHOUT_FEATURE("spaces");
  const TempDir dir("/dev/shm");
  const Arguments threaded = {"/usr/bin/python3", "-c", "import threading; threading.Thread().start()"};
  EXPECT_TRUE(was_refused(run_with(dir, {"--quarantine=1M"}, threaded), {"NVTHREADS_QUARANTINE"}));
  EXPECT_TRUE(was_refused(run_with(dir, {"--identity=/other"}, threaded), {"NVTHREADS_IDENTITY"}));
}

TEST_F(SettingEffects, AnEmptyValueOfAFlagIsRefused) {
  const TempDir dir;
  for (const char* flag : {"--store=", "--policy=", "--files=", "--files=:"})
    EXPECT_EQ(run_with(dir, {flag}, {"true"}).exit_code, 2) << flag;
}

TEST_F(SettingEffects, OwnOptionsCountHoweverTheProgramIsBuilt) {
  const TempDir dir("/dev/shm");
  write_file(dir / "main.c", "#include <nvthreads.h>\nint main(void) { return !nvmalloc(8, \"n\"); }\n");
  write_file(dir / "options.c", "const char* nvthreads_options = \"store=mine\\tpages=shared\\n\";\n");
  write_file(dir / "hide.map", "{ global: none; local: *; };\n");
  for (const char* command : {
           "cc $hidden -include nvthreads.h main.c options.c -s",
           "c++ $hidden -include nvthreads.h main.c options.c -s",
           "cc $hidden -include nvthreads.h main.c options.c -s -O2 -flto",
           "cc $hidden -include nvthreads.h main.c options.c -s -fdata-sections -Wl,--gc-sections -no-pie",
           "cc $hidden -include smv_lib.h main.c options.c -s",
           "cc $hidden main.c options.c",
           "cc $hidden -include nvthreads.h options.c -shared -fPIC -flto -s -o libown.so $linked; cc main.c "
           "$library",
           "cc options.c -shared -fPIC -Wl,--version-script=hide.map -o libown.so $linked; cc main.c "
           "$library",
       }) {
    const std::string names = "hidden=-fvisibility=hidden; library='-Wl,--no-as-needed ./libown.so'; ";
    EXPECT_TRUE(ran_quietly(build(dir, names + command + " $linked; ./a.out; rm -r mine"))) << command;
  }
}

TEST_F(SettingEffects, OwnOptionsThatCannotCountAreRefusedUnlessTheEnvironmentIsTheCause) {
  const TempDir dir("/dev/shm");
  const auto run = [&](const std::string& value, const std::string& environment = "") {
    write_file(dir / "main.cpp",
               "#include <nvthreads.h>\nconst char* later();\nconst char* nvthreads_options = " + value +
                   ";\nconst char* later() { return \"\"; }\nint main() { return !nvmalloc(8, \"n\"); }\n");
    return build(dir, "c++ main.cpp $linked; " + environment + " ./a.out");
  };
  EXPECT_TRUE(was_refused(run("later()"), {"nvthreads_options", "string constant"}));
  EXPECT_TRUE(was_refused(run("\"store\""), {"store in nvthreads_options"}));
  if (has_feature("views")) {
    EXPECT_TRUE(was_refused(run("\"policy=sites\""), {"policy in nvthreads_options", "no effect"}));
  }
  EXPECT_TRUE(ran_quietly(run("\"sync=unlock\"", "NVTHREADS_PERSIST=none")));
}

}  // namespace
}  // namespace nvtest
