#include "features/spaces/options.h"

#include "config/values.h"

namespace nv::spaces {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

NV_OPTIONS kOptions[] = {
    {"identity", "a path", "that of the executable",
     "The program that this one counts as, in creating and entering spaces",
     [](auto value, auto&) { return config::parse_path(value, options.identity); }, config::kForOwner},
};

}  // namespace nv::spaces
