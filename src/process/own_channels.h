// Descriptors that only one of the program's own threads can make readable. When in doubt, the answer is no.
#pragma once

namespace nv::process {

// A pipe, an eventfd, or a connected Unix socket with no timeout, whose other end no other process has. Or an
// epoll set that awaits input from only such.
bool is_own_channel(int descriptor);

// For the first two arguments of poll.
bool awaits_only_own_channels(long entries, long count);
// For the first three of select.
bool selects_only_own_channels(int count, long to_read, long to_write);

}  // namespace nv::process
