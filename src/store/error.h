// Why an operation on a store failed.
#pragma once

#include "os/text.h"

namespace nv::store {

struct Error {
  int code = 0;  // An errno value.
  os::Text message;
  uint64_t page = 0;  // The address of a damaged page, if that is the cause.

  // Always false, so that a function can return it.
  template <class... Parts>
  bool set(long error, const Parts&... parts) {
    code = static_cast<int>(error < 0 ? -error : error);
    page = 0;
    message.clear();
    message.add(parts...);
    return false;
  }
};

}  // namespace nv::store
