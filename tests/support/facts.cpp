#include "support/facts.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "config/settings.h"
#include "os/cpu.h"
#include "os/files/unix_socket.h"
#include "support/descriptor.h"

namespace nvtest {

bool has_protection_keys() { return nv::os::has_protection_keys(); }

bool kernel_names_peers() {
  const Descriptor probe(or_throw(socket(AF_UNIX, SOCK_STREAM, 0), "socket"));
  struct stat status = {};
  or_throw(fstat(probe.get(), &status), "fstat");
  return nv::os::look_up_unix_socket(status.st_ino).has_value();
}

std::vector<SettingName> setting_names() {
  std::vector<SettingName> names;
  for (const nv::config::Option& option : nv::config::options())
    names.push_back({"--" + std::string(option.name), option.variable().c_str()});
  return names;
}

}  // namespace nvtest
