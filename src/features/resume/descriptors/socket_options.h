// The options of the job's sockets. Many cannot be read back, so the calls that set them are kept.
#pragma once

#include "features/resume/image/manifest.h"

namespace nv::resume {

// One of the level SOL_SOCKET, or 0.
int option_of(int socket, int name);

// The second takes what the first has put.
void save_options(int socket, Description& description);
void restore_options(int socket, Reader& reader);

}  // namespace nv::resume
