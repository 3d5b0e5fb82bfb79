#include "features/checked/options.h"

#include "config/values.h"

namespace nv::checked {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

NV_OPTIONS kOptions[] = {
    {"quarantine", "a size from 64K", "16M",
     "In a checked build: how much of what a thread has freed is kept from reuse",
     [](auto value, auto&) { return config::parse_size(value, options.quarantine); }, config::kPassedOn},
    {"dangling", "warn, stop, off", "warn",
     "In a checked build: what a persistent pointer to volatile memory or code leads to",
     [](auto value, auto&) {
       return config::parse_choice(value, {"warn", "stop", "off"}, options.dangling);
     },
     config::kPassedOn},
};

}  // namespace nv::checked
