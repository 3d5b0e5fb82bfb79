// What /proc says of processes and their descriptors. A pid of 0 stands for the caller.
#pragma once

#include <fcntl.h>

#include "os/files/line_reader.h"
#include "os/memory.h"

namespace nv::os {

// Whether the condition holds for one of the numbers that the directory has as names.
template <class Condition>
bool any_number_in(const char* path, Condition holds) {
  File directory;
  bool found = false;
  directory.open(path, O_RDONLY | O_DIRECTORY);
  directory.for_each_entry([&](std::string_view name) {
    const auto number = static_cast<int>(take_number(name));
    found = found || (name.empty() && holds(number));
  });
  return found;
}

template <class Visit>
void for_each_number_in(const char* path, Visit visit) {
  any_number_in(path, [&](int number) {
    visit(number);
    return false;
  });
}

// Ends in a slash.
Text proc_directory(pid_t process);
// The start of what the descriptor's link reads, such as "pipe:[123]".
Text kind_of_descriptor(int descriptor, pid_t process = 0);

// Visits the rest of each line of the descriptor's fdinfo that starts with `label`.
template <class Visit>
void for_each_fact(int descriptor, std::string_view label, Visit visit, pid_t process = 0) {
  LineReader facts(proc_directory(process).add("fdinfo/", descriptor).c_str());
  while (std::optional<std::string_view> line = facts.next()) {
    if (line->starts_with(label)) visit(from(*line, label.size()));
  }
}
// The number on that line.
std::optional<uint64_t> read_fact(int descriptor, std::string_view label, int base, pid_t process = 0);

struct EpollMember {
  int descriptor;
  uint32_t events;
  uint64_t data;
  uint64_t inode;  // 0 if it is not known.

  // Its number may have been closed, or given to something else.
  bool is_current() const;
};

// Adds the members of an epoll set to the array.
void list_epoll_set(int set, Array<EpollMember>& members);

}  // namespace nv::os
