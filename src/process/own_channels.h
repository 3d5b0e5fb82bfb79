// Descriptors that only one of the program's own threads can make readable. When in doubt, the answer is no.
#pragma once

namespace nv::process {

// A pipe, or a connected Unix socket with no timeout, whose other end no other process has.
bool is_own_channel(int descriptor);

// For the first two arguments of poll.
bool awaits_only_own_channels(long entries, long count);

}  // namespace nv::process
