#include "support/real_input.h"

#include "support/command.h"

namespace nvtest {

std::string real_input() {
  constexpr size_t kInputSize = 24'000'000;
  static const TempDir dir;
  const std::filesystem::path path = dir / "input.tar";
  if (!exists(path)) {
    const std::string half = std::to_string(kInputSize / 2);
    const std::string whole = std::to_string(kInputSize);
    Command(dir, {"sh", "-ec",
                  "umask 022; { tar c /usr/include | head -c " + half + "; tar c /usr/lib; } | head -c " +
                      whole + " >input.tar"})
        .run();
  }
  EXPECT_EQ(file_size(path), kInputSize);
  return path;
}

testing::AssertionResult are_identical(const std::string& actual, const std::string& native) {
  if (native.empty()) return testing::AssertionFailure() << "the native run wrote nothing";
  if (actual == native) return testing::AssertionSuccess();
  const auto offset = std::ranges::mismatch(actual, native).in1 - actual.begin();
  return testing::AssertionFailure() << actual.size() << " bytes against " << native.size()
                                     << " natively, differing from offset " << offset;
}

}  // namespace nvtest
