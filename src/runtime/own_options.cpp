#include "runtime/own_options.h"

#include "os/loading/symbols.h"
#include "runtime/program.h"

extern "C" [[gnu::weak]] const char* nvthreads_options;

namespace nv::runtime {

// The headers export it. A definition that has not seen them, or that a version script hides, is known only
// to its file's own table of symbols.
const char* find_own_options() {
  const char* const* found = &nvthreads_options;
  for (const link_map* object = _r_debug.r_map; object != nullptr && found == nullptr;
       object = object->l_next) {
    if (!is_linked_with_library(*object)) continue;
    const ByteRange hidden = os::find_variable(*object, "nvthreads_options");
    if (!hidden.empty() && hidden.size() != sizeof *found)
      os::fatal("nvthreads_options must be a const char *");
    found = at<const char* const>(hidden.begin);
  }
  if (found != nullptr && *found == nullptr)
    os::fatal(
        "nvthreads_options must be initialised with a string constant: it is read before the program runs");
  return found != nullptr ? *found : nullptr;
}

}  // namespace nv::runtime
