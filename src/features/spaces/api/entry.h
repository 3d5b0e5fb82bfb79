// What the functions of petamem.h and nvpool.h share.
#pragma once

#include "api/entry.h"
#include "features/spaces/spaces.h"
#include "os/observers.h"

namespace nv::spaces {

constexpr size_t kLongestObjectName = 4000;

// What another feature keeps in spaces.
class Tenant {
 public:
  // Whether the calling thread may neither leave its space nor manage any.
  virtual bool confines_thread() = 0;
  virtual bool forbids_killing(SegmentId space) = 0;
  // The space is about to be destroyed, and no thread is in it.
  virtual void leave(SegmentId space) = 0;

 protected:
  ~Tenant() = default;
};

struct Use {
  bool calls_petamem = false;  // Some function of petamem.h that no other library could have.
  bool has_started = false;
  std::atomic<bool> is_ready{false};  // The other features have heard of that too.
  os::Observers<Tenant> tenants;
};
NV_EXTERN Use use;

// Before any of those functions. Returns 0 or a negated errno value.
long need_spaces();

// The work returns a negated errno value if it fails. This returns that as -1 and errno.
template <class Work>
long with_spaces(Work work) {
  long result = need_spaces();
  if (result == 0) process::in_runtime([&] { result = work(); });
  return result < 0 ? api::fail(result, -1L) : result;
}

// The same as with_spaces(), for a thread that must be in one.
template <class Work>
long in_space(Work work) {
  return with_spaces([&]() -> long {
    const long entered = current_space() == 0 ? enter_main_space() : 0;
    return entered < 0 ? entered : work();
  });
}

// A name may lie in a space that the thread is about to leave. Null gives an empty one.
inline int copy_name(const char* name, os::Text& copy) {
  const int error = name != nullptr ? api::check_name(name, kLongestObjectName) : 0;
  if (name != nullptr && error == 0) copy.add(name);
  return error;
}

inline void* as_pointer(long result) { return result < 0 ? nullptr : at(result); }

}  // namespace nv::spaces
