// What doctor proves by doing it. The command runs itself under the library, as the subject of each trial.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace nv::cli {

// Each returns why it failed, or nothing. They keep their files in `directory`, which must be empty.
using Trouble = std::optional<std::string>;

Trouble try_threads(const std::filesystem::path& directory);
// Commits from a thread, is killed in the middle of the next region, and recovers.
Trouble try_recovery(const std::filesystem::path& directory, const std::string& pages);
// Names the common calls that trap each time, because their sites are not patched.
Trouble try_common_calls(const std::filesystem::path& directory);

}  // namespace nv::cli
