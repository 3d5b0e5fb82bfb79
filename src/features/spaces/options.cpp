#include "features/spaces/options.h"

#include "config/values.h"

namespace nv::spaces {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using namespace config;  // NOLINT(google-build-using-namespace): the table is all in its terms

NV_OPTIONS kOptions[] = {
    {"identity", "a path", "that of the executable",
     "The program that this one counts as, in creating and entering spaces",
     [](Value value, Settings&) { return parse_path(value, options.identity); }, kForOwner},
};

}  // namespace
}  // namespace nv::spaces
