#include "features/readers/options.h"

#include "config/values.h"

namespace nv::readers {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

// Both stay in the environment, so that an exec never turns a reader into a writer.
NV_OPTIONS kOptions[] = {
    {"read-only", "0, 1", "0", "Read the store beside its writer",
     [](auto value, auto&) { return config::parse_switch(value, options.read_only); },
     config::kPassedOn | config::kSetsMode},
    {"snapshot", "a name", "none", "Read that snapshot of the store",
     [](auto value, auto&) { return config::parse_path(value, options.snapshot); },
     config::kPassedOn | config::kSetsMode},
};

}  // namespace nv::readers
