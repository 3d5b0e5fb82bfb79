// Linux AIO: io_setup and its kin.
#pragma once

namespace nv::process {

// In a forked child, which inherits no context.
void forget_aio_contexts();

}  // namespace nv::process
