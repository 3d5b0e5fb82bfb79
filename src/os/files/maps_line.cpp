#include "os/files/maps_line.h"

#include <sys/mman.h>

#include "os/text.h"

namespace nv::os {

// "begin-end rwxp offset device inode path"
MapsLine MapsLine::parse(std::string_view line) {
  MapsLine parsed{};
  parsed.range.begin = take_number(line, 16);
  take_until(line, '-');
  parsed.range.end = take_number(line, 16);
  take_until(line, ' ');
  const std::string_view access = take_until(line, ' ');
  parsed.protection = (access[0] == 'r' ? PROT_READ : 0) | (access[1] == 'w' ? PROT_WRITE : 0) |
                      (access[2] == 'x' ? PROT_EXEC : 0);
  parsed.is_shared = access[3] == 's';
  parsed.offset = take_number(line, 16);
  for (int field = 0; field < 2; ++field) take_until(line, ' ');
  parsed.inode = take_number(line);
  parsed.path = from(line, line.find_first_not_of(' '));
  return parsed;
}

}  // namespace nv::os
