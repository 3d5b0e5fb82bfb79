#include "features/files/options.h"

#include "config/values.h"

namespace nv::files {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

NV_OPTIONS kOptions[] = {
    {"files", "globs, separated by colons", "none",
     "Files whose shared writable mappings are made failure-atomic",
     [](auto value, auto&) {
       return config::parse_path(value, options.globs) &&
              value.find_first_not_of(':') != std::string_view::npos;
     }},
};

}  // namespace nv::files
