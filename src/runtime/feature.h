// How a feature joins the runtime's start-up and the C API. Each has one Feature, in its feature.cpp, and
// registers with the lower layers from there once it knows that the program uses it.
#pragma once

#include <span>
#include <string_view>

#include "os/json.h"
#include "os/state.h"
#include "runtime/plan.h"
#include "store/error.h"
#include "store/extents.h"

namespace nv::runtime {

class SettingChecks;
class StoredNames;

// Every feature hears of each event, used or not, in the order of the Makefile's list. The defaults do
// nothing.
class Feature {
 public:
  // The steps of start-up, in order. The runtime is asleep until the last, and each may end the program.
  virtual void amend_settings(config::Settings& /*settings*/) {}
  // For each function that the program, or a library that is linked with this one, calls in another object.
  virtual void see_import(std::string_view /*function*/, Program& /*program*/) {}
  virtual void add_to_plan(Plan& /*plan*/) {}
  virtual void check_settings(SettingChecks& /*checks*/) {}
  virtual void refuse_conflicts(const Plan& /*plan*/) {}
  // Before anything is allocated.
  virtual void start(const Plan& /*plan*/) {}
  // The last step. It may wake the runtime.
  virtual void run(const Plan& /*plan*/) {}
  // After announce_late_start(). Needs a RuntimeScope, as do those that concern the store.
  virtual void another_started() {}

  // A store for named memory is about to be opened; has been recovered; and has lost what was to be fresh.
  virtual bool before_opening(const char* /*store*/, store::Error& /*error*/) { return true; }
  virtual void store_recovered() {}
  virtual void store_opened() {}

  // Whether the program must leave objects of this name alone, and whether a fresh start must.
  virtual bool reserves_name(std::string_view /*name*/) { return false; }
  virtual bool outlasts_fresh_start(std::string_view /*name*/) { return false; }
  // The named object that has the layout note for this one, or null.
  virtual const void* holder_of_note(const void* /*object*/) { return nullptr; }
  // If the feature owns the segment, says what the range of offsets in it holds. Any thread may call it.
  virtual bool describe_damage(store::SegmentId /*segment*/, ByteRange /*offsets*/, StoredNames& /*names*/) {
    return false;
  }

  // For nvabort(): why the thread's region cannot be undone, or null; and when it has been.
  virtual const char* why_region_stays() { return nullptr; }
  virtual void region_undone() {}

  // Around daemon(), with all signals blocked. The second runs in the child, or in the parent if none came.
  virtual void before_daemon() {}
  virtual void after_daemon(bool /*in_child*/) {}

  // Adds members to the object of NVTHREADS_STATS. It may run on the supervisor, once the threads are gone.
  virtual void add_statistics(os::Json& /*json*/) {}

 protected:
  ~Feature() = default;
};

NV_GATHERED(Feature*, features, "nv_features")

// For a feature that starts only when the program first calls it.
inline void announce_late_start() {
  for (Feature* feature : features()) feature->another_started();
}

}  // namespace nv::runtime

// Defines the feature, whose members are shared state that fork and resume keep.
#define NV_FEATURE(Type, object)                                                       \
  NV_SHARED_STATE(Type, object, /*fork=*/::nv::os::kKept, /*resume=*/::nv::os::kKept); \
  [[gnu::section("nv_features"), gnu::used]] constinit ::nv::runtime::Feature* const object##_entry = &object
