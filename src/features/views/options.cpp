#include "features/views/options.h"

#include "config/values.h"

namespace nv::views {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using namespace config;  // NOLINT(google-build-using-namespace): the table is all in its terms

NV_OPTIONS kOptions[] = {
    {"views", "off, auto, audit", "off",
     "auto gives each thread a private stack and heap. audit finds what threads must share, and allows it",
     [](Value value, Settings&) {
       return parse_choice(value, {"off", "auto", "audit"}, options.mode);
     },
     kSetsMode},
    {"policy", "a file", "none for auto; ./PROGRAM.nvpolicy for audit",
     "The allocation sites to share, which audit adds to and auto reads",
     [](Value value, Settings&) { return parse_path(value, options.policy); }, kPassedOn},
};

}  // namespace
}  // namespace nv::views
