#include "features/views/options.h"

#include "config/values.h"

namespace nv::views {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

NV_OPTIONS kOptions[] = {
    {"views", "off, auto, audit", "off",
     "auto gives each thread a private stack and heap. audit finds what threads must share, and allows it",
     [](auto value, auto&) {
       return config::parse_choice(value, {"off", "auto", "audit"}, options.mode);
     },
     config::kSetsMode},
    {"policy", "a file", "none for auto; ./PROGRAM.nvpolicy for audit",
     "The allocation sites to share, which audit adds to and auto reads",
     [](auto value, auto&) { return config::parse_path(value, options.policy); }, config::kPassedOn},
};

}  // namespace nv::views
