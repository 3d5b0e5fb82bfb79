// What a program has wiped and freed is in none of the store's files, nor in its copies.
#include <fcntl.h>

#include "os/files/file.h"
#include "persistent/fixture.h"

namespace nvtest {
namespace {

class Wiping : public StoreFixture, public testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  const std::string& place() const { return std::get<1>(GetParam()); }

  // The library may warn of the region that the step `h` keeps open.
  void run(size_t size, const std::string& steps) const {
    const Result result = program({"wiper", place(), std::to_string(size), steps})
                              .env({{"NVTHREADS_PAGES", std::get<0>(GetParam())},
                                    {"NVTHREADS_PERSIST", place() == "heap" ? "heap" : "named"},
                                    {"NVTHREADS_LOG_SIZE", steps.starts_with('h') ? "64K" : ""},
                                    {"NVTHREADS_REPLICA", "replica"}})
                              .run();
    EXPECT_TRUE(steps.starts_with('h') ? passed(result) : ran_quietly(result));
  }

  static bool holds_secret(const std::filesystem::path& path) {
    nv::os::File file;
    std::string bytes;
    EXPECT_EQ(file.open(path.c_str(), O_RDONLY), 0);
    for (nv::ByteRange data; !(data = file.next_data({data.end, file_size(path)})).empty();) {
      bytes.resize(data.size());
      file.read_padded(bytes.data(), bytes.size(), data.begin);
      if (bytes.find("SECRET") != std::string::npos) return true;
    }
    return false;
  }

  Arguments files_with_secret() const {
    remove_tree(dir_ / "backup");
    output_of(tool({"backup", store_, "backup"}));
    Arguments found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(dir_.path())) {
      if (entry.is_regular_file() && holds_secret(entry.path())) found.push_back(entry.path());
    }
    return found;
  }
};

TEST_P(Wiping, LeavesNothingOfASmallOrLargeBlock) {
  for (const size_t size : {100, 1200000}) {
    SCOPED_TRACE(size);
    run(size, "k");
    ASSERT_EQ(files_with_secret().size(), 3);
    run(size, "w");
    ASSERT_THAT(files_with_secret(), testing::IsEmpty());
    if (place() == "space" || place() == "pool") continue;
    run(size, "kgw");
    ASSERT_THAT(files_with_secret(), testing::IsEmpty()) << "after growing";
    if (place() == "domain") continue;
    run(size, "ksw");
    ASSERT_THAT(files_with_secret(), testing::IsEmpty()) << "after shrinking";
  }
  run(100, "hw");
  EXPECT_THAT(files_with_secret(), testing::IsEmpty()) << "after it was held";
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
}

TEST_P(Wiping, LeavesNothingAfterAnExec) {
  run(1200000, "kwx");
  ASSERT_THAT(files_with_secret(), testing::IsEmpty());
  if (place() != "named") return;
  run(100, "hwx");
  ASSERT_THAT(files_with_secret(), testing::IsEmpty()) << "after it was held";
  run(100, "fkfwfkx");
  ASSERT_EQ(files_with_secret().size(), 3) << "after failed ones";
  EXPECT_TRUE(passed(tool({"check", "--replica", "replica", store_}).run()));
}

INSTANTIATE_TEST_SUITE_P(, Wiping,
                         testing::Combine(testing::Values("private", "shared"),
                                          testing::Values("named", "heap", "space", "pool", "domain")),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param);
                         });

}  // namespace
}  // namespace nvtest
