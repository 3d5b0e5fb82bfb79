// The options that the program has set on its sockets. Many cannot be read back, so the calls are kept.
#pragma once

#include "features/resume/image/description.h"

namespace nv::resume {

// Both follow a socket's own description.
void describe_set_options(int descriptor, Description& description);

class SetOptions {
 public:
  explicit SetOptions(Reader& reader);
  void apply(long socket) const;

 private:
  std::string_view bytes_;
};

}  // namespace nv::resume
