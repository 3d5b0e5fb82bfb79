// The release. The Makefile reads it from here, for the packages.
#pragma once

#include <string_view>

namespace nv::cli {

constexpr std::string_view kVersion = "1.1.0";

}  // namespace nv::cli
