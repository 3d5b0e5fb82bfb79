// The library does not link libstdc++. Without optimisation, std::string_view refers to this function even
// where it can never call it.
#include "os/text.h"

namespace std {

// NOLINTNEXTLINE(bugprone-reserved-identifier, cert-*, readability-identifier-naming): libstdc++'s
void __throw_out_of_range_fmt(const char* format, ...) { nv::os::fatal("out of range: ", format); }

}  // namespace std
