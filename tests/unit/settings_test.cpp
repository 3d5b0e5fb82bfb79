// Reading settings, and the manual's table of them.
#include "config/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/files.h"
#include "support/paths.h"

namespace nv::config {
namespace {

std::optional<Settings> read(const std::string& entry) {
  const char* environment[] = {entry.c_str(), nullptr};
  Settings settings;
  os::Text reason;
  const bool accepted = apply_environment(environment, settings, reason);
  EXPECT_EQ(accepted, reason.empty());
  return accepted ? std::optional(settings) : std::nullopt;
}

TEST(Settings, SizesAreReadAsPeopleWriteThem) {
  for (const char* value : {"64M", "64m", "64MB", "64 MiB", " 64M\r", "65536k", "0.0625G", "67108864"}) {
    EXPECT_EQ(read(std::string("NVTHREADS_LOG_SIZE=") + value).value().log_size, 64 * kMiB) << value;
  }
  EXPECT_EQ(read("NVTHREADS_LOG_SIZE=Unlimited").value().log_size, kUnlimited);
}

TEST(Settings, WhatIsAmbiguousOrOutOfRangeIsRefused) {
  for (const char* value :
       {"M", "-1M", "1,5G", "64X", "64", "1.2.3M", "1 2M", "99999999999T", "64MM", "1e9"}) {
    EXPECT_FALSE(read(std::string("NVTHREADS_LOG_SIZE=") + value)) << value;
  }
  for (const char* value : {"0", "-1", "0,5", "1ms", "soon", "."}) {
    EXPECT_FALSE(read(std::string("NVTHREADS_INTERVAL=") + value)) << value;
  }
}

TEST(Settings, SecondsMayHaveAFraction) {
  EXPECT_EQ(read("NVTHREADS_INTERVAL=.25").value().interval, 250ms);
  EXPECT_EQ(read("NVTHREADS_WAIT=3s").value().wait, 3s);
}

TEST(Settings, AnEmptyVariableIsAnUnsetOne) {
  EXPECT_EQ(read("NVTHREADS_PAGES=").value().pages, Pages::kAuto);
}

TEST(Settings, TheManualHasTheTable) {
  const std::string manual = nvtest::read_file(nvtest::source_dir() / "docs/settings.md");
  for (const Option& option : options()) {
    const os::Text row = os::Text::of("| `", option.variable(), "` | `--", option.name, "` | ", option.values,
                                      " | ", option.default_value, " | ", option.help, " |\n");
    EXPECT_NE(manual.find(row.view()), std::string::npos) << "docs/settings.md lacks this row:\n"
                                                          << row.view();
  }
}

}  // namespace
}  // namespace nv::config
