#pragma once

#include <system_error>

// The error number that `work` throws, or 0.
template <class Work>
int error_of(Work work) {
  try {
    work();
  } catch (const std::system_error& error) {
    return error.code().value();
  }
  return 0;
}
