#include "features/resume/job.h"

namespace nv::resume {

constinit Job job{};
constinit config::Settings* settings = nullptr;

void refuse_with(const os::Text& reason) {
  os::fatal("cannot resume the job in ", settings->store, ": ", reason, "; --fresh would start it again");
}

}  // namespace nv::resume
