#include "features/ordinary/options.h"

#include "config/values.h"

namespace nv::ordinary {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

NV_OPTIONS kOptions[] = {
    {"threads", "auto, processes, ordinary", "auto",
     "Ordinary threads are for debugging. auto chooses them under a sanitizer or valgrind",
     [](auto value, auto&) {
       return config::parse_choice(value, {"auto", "processes", "ordinary"}, options.threads);
     }},
};

}  // namespace nv::ordinary
