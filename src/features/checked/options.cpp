#include "features/checked/options.h"

#include "config/values.h"

namespace nv::checked {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using namespace config;  // NOLINT(google-build-using-namespace): the table is all in its terms

NV_OPTIONS kOptions[] = {
    {"quarantine", "a size from 64K", "16M",
     "In a checked build: how much of what a thread has freed is kept from reuse",
     [](Value value, Settings&) { return parse_size(value, options.quarantine); }, kPassedOn},
    {"dangling", "warn, stop, off", "warn",
     "In a checked build: what a persistent pointer to volatile memory or code leads to",
     [](Value value, Settings&) {
       return parse_choice(value, {"warn", "stop", "off"}, options.dangling);
     },
     kPassedOn},
};

}  // namespace
}  // namespace nv::checked
