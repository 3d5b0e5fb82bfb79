// The settings of jobs.
#pragma once

#include <csignal>

#include "config/settings.h"
#include "os/state.h"

namespace nv::resume {

// Not a setting: a job leaves its pid and a descriptor here, for after an exec.
constexpr std::string_view kJobVariable = "NVTHREADS_JOB";

// When a resume loads memory.
enum class Load : uint8_t { kBackground, kDemand, kFirst };

struct Options {
  enum Tracking : uint8_t { kAuto, kKernel, kChecksums };

  bool is_on = false;
  os::Text output;
  Tracking tracking = kAuto;
  Load load = Load::kBackground;
  int stop_signal = SIGTERM;  // 0 for none.
  uint64_t keep = 0;          // These two are 0 unless they are given.
  uint64_t from = 0;
};
NV_EXTERN Options options;

}  // namespace nv::resume
