// Finding the program's descriptors of some kind, and putting another object behind one of them.
#pragma once

#include <fcntl.h>
#include <sys/epoll.h>

#include "os/files/line_reader.h"
#include "os/text.h"

namespace nv::process {

// `kind` is what the descriptor's link under /proc reads.
template <class Visit>
void for_each_descriptor_of(std::string_view kind, Visit visit) {
  os::File directory;
  directory.open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
  directory.for_each_entry([&](const char* entry) {
    char link[32];
    const long size = directory.call(SYS_readlinkat, entry, &link[0], sizeof link);
    std::string_view name = entry;
    if (size > 0 && std::string_view(link, size) == kind) visit(static_cast<int>(os::take_number(name)));
  });
}

// Visits the rest of each line of the descriptor's fdinfo that starts with `label`.
template <class Visit>
void for_each_fact(int descriptor, std::string_view label, Visit visit) {
  os::LineReader facts(os::Text::of("/proc/self/fdinfo/", descriptor).c_str());
  while (std::optional<std::string_view> line = facts.next()) {
    if (!line->starts_with(label)) continue;
    line->remove_prefix(label.size());
    visit(*line);
  }
}

// Takes a number from the front, and the label that follows it.
uint64_t take_field(std::string_view& text, int base);

// Visits each descriptor that an epoll set watches, and its event.
template <class Visit>
void for_each_watch(int set, Visit visit) {
  // A line is like "tfd: 5 events: 19 data: 7f00 pos:0 ...".
  for_each_fact(set, "tfd:", [&](std::string_view text) {
    const auto descriptor = static_cast<int>(take_field(text, 10));
    epoll_event event{static_cast<uint32_t>(take_field(text, 16)), {}};
    event.data.u64 = take_field(text, 16);
    visit(descriptor, event);
  });
}

// Closes `replacement`. The descriptor keeps its flags, and with `keep_epoll` its place in epoll sets.
void replace_descriptor(int descriptor, int replacement, bool keep_epoll);

}  // namespace nv::process
