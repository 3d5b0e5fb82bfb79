// A seccomp filter that denies what Docker's default profile denies to a container without added
// capabilities.
#pragma once

#include <linux/filter.h>

#include <vector>

namespace nvtest {

// Compiled ahead of use, so that installing it between fork and exec needs no heap.
const std::vector<sock_filter>& docker_filter();

// For the calling thread and all that it starts. Returns false, with errno, on failure.
bool install_filter(const std::vector<sock_filter>& filter);

}  // namespace nvtest
