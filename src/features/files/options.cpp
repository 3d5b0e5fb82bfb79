#include "features/files/options.h"

#include "config/values.h"

namespace nv::files {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using namespace config;  // NOLINT(google-build-using-namespace): the table is all in its terms

NV_OPTIONS kOptions[] = {
    {"files", "globs, separated by colons", "none",
     "Files whose shared writable mappings are made failure-atomic",
     [](Value value, Settings&) {
       return parse_path(value, options.globs) && value.find_first_not_of(':') != Value::npos;
     }},
};

}  // namespace
}  // namespace nv::files
