// exec, which must replace the first process whichever thread calls it.
#pragma once

namespace nv::process {

void reset_exec();

}  // namespace nv::process
