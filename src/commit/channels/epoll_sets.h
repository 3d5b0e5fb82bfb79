// Finding the descriptors behind epoll's events, which carry only the program's own data.
//
// The kernel lists a set under /proc, in time that grows with its size. So a thread keeps the list, and from
// the first use on, the program's later registrations are noted as it makes them.
#pragma once

#include <cstdint>
#include <span>

namespace nv::commit {

// Every open descriptor that may be in the set with that data, or none if it cannot tell. Valid until the
// next call.
std::span<const int> find_in_epoll_set(int set, uint64_t data);
// In a new process, which has none of its creator's lists.
void forget_epoll_sets();

}  // namespace nv::commit
