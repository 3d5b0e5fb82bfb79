// Every command and code sample in the manual runs. tests/docs/run says how.
#include <regex>

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

Arguments manual_pages() {
  Arguments pages = {"README.md"};
  for (const auto& entry : std::filesystem::directory_iterator(source_dir() / "docs")) {
    if (entry.path().extension() == ".md") pages.push_back("docs" / entry.path().filename());
  }
  std::ranges::sort(pages);
  return pages;
}

Result run_samples(const std::filesystem::path& page) {
  const TempDir dir;
  return Command(dir, {source_dir() / "tests/docs/run", build_dir(), page})
      .run(std::chrono::minutes(soaking() ? 120 : 5));
}

class Samples : public testing::Test {
 protected:
  void SetUp() override {
    if (confined()) GTEST_SKIP() << "the samples need the checkout, which may be closed to an ordinary user";
  }

  static Result run_text(const std::string& text) {
    const TempDir dir;
    write_file(dir / "new-page.md", text);
    return run_samples(dir / "new-page.md");
  }
};

class ManualPage : public Samples, public testing::WithParamInterface<std::string> {};

TEST_P(ManualPage, SamplesRun) {
  const Result result = run_samples(source_dir() / GetParam());
  constexpr int kIncomplete = 77;
  if (result.exit_code == kIncomplete) GTEST_SKIP() << result.err;
  EXPECT_TRUE(result.ok()) << result;
}

INSTANTIATE_TEST_SUITE_P(Docs, ManualPage, testing::ValuesIn(manual_pages()), [](const auto& page) {
  return std::regex_replace(std::filesystem::path(page.param).stem().string(), std::regex("\\W"), "_");
});

TEST_F(Samples, OfANewPageRunAsTheyAre) {
  const Result result = run_text(
      "```sh\nnvthreads --version\n```\n```text\nfalse\n```\n"
      "- In a list:\n  ```c\n  #include <stdio.h>\n  int main(void) { puts(\"from C\"); }\n  ```\n");
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.out, testing::MatchesRegex("nvthreads [0-9.]+\nfrom C\n"));
}

TEST_F(Samples, ThatFailOrCannotBeRunFailThePage) {
  for (const char* text : {"```sh\nfalse\ntrue\n```\n", "```sh\ntrue\n", "```\ntrue\n```\n",
                           "```python\npass\n```\n", "```c\nnvsync();\n```\n"})
    EXPECT_EQ(run_text(text).exit_code, 1) << text;
}

}  // namespace
}  // namespace nvtest
