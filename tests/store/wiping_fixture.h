// Runs the programs that are made of wiper.h.
#pragma once

#include "support/store_fixture.h"

namespace nvtest {

// The page policy, the place and the program.
using WipingCase = std::tuple<std::string, std::string, std::string>;

class Wiping : public StoreFixture, public testing::WithParamInterface<WipingCase> {
 protected:
  const std::string& place() const { return std::get<1>(GetParam()); }

  // The library may warn of the region that the step `h` keeps open.
  void run(size_t size, const std::string& steps) const {
    const Result result = program({std::get<2>(GetParam()), place(), std::to_string(size), steps})
                              .env({{"NVTHREADS_PAGES", std::get<0>(GetParam())},
                                    {"NVTHREADS_PERSIST", place() == "heap" ? "heap" : "named"},
                                    {"NVTHREADS_LOG_SIZE", steps.starts_with('h') ? "64K" : ""},
                                    {"NVTHREADS_REPLICA", "replica"}})
                              .run();
    EXPECT_TRUE(steps.starts_with('h') ? passed(result) : ran_quietly(result));
  }

  // Skips holes, because a store's files may be vast and sparse.
  static bool holds_secret(const std::filesystem::path& path) {
    const Descriptor file(or_throw(open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
    for (off_t begin = 0, end = 0; (begin = lseek(file.get(), end, SEEK_DATA)) >= 0;) {
      end = or_throw(lseek(file.get(), begin, SEEK_HOLE), path);
      std::string bytes(end - begin, 0);
      EXPECT_EQ(pread(file.get(), bytes.data(), bytes.size(), begin), end - begin);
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

inline std::string name_of_wiping(const testing::TestParamInfo<WipingCase>& info) {
  return std::get<0>(info.param) + "_" + std::get<1>(info.param);
}

}  // namespace nvtest
