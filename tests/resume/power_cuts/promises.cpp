#include "resume/power_cuts/promises.h"

#include <cstring>

#include "resume/fixture.h"
#include "resume/power_cuts/progress.h"

namespace nvtest {
namespace {

using nv::store::FileId;

bool is_about(const Operation& operation, FileId file) {
  return operation.path == (kJobStore / name_of(file)).native();
}

// 0 if the bytes are no copy of the job's memory.
uint64_t latest_step_in(std::string_view bytes) {
  constexpr std::string_view kLabel(STEP_LABEL, sizeof STEP_LABEL);
  uint64_t latest = 0;
  for (size_t at = 0; (at = bytes.find(kLabel, at)) != std::string_view::npos;) {
    at += kLabel.size();
    uint64_t step = 0;
    if (at + sizeof step <= bytes.size()) std::memcpy(&step, &bytes[at], sizeof step);
    latest = std::max(latest, step);
  }
  return latest;
}

}  // namespace

uint64_t first_step_of(const Operations& operations) {
  const auto first = std::ranges::find(operations, Operation::kStep, &Operation::kind);
  return first == operations.end() ? kNoStep : first->step;
}

bool syncs_the_log(const Operation& operation) {
  return operation.is_sync() && operation.kind != Operation::kSyncAll && is_about(operation, FileId::kLog);
}

void Promises::begin_run() {
  announced_step_ = 0;
  logged_step_ = 0;
}

// The pages that a run has written are committed by its next sync of the log.
void Promises::observe(const Operation& operation) {
  if (operation.kind == Operation::kStep) announced_step_ = operation.step;
  if (operation.kind == Operation::kStep) has_begun_ = true;
  if (operation.kind == Operation::kContents && announced_step_ != 0 && is_about(operation, FileId::kBulk))
    logged_step_ = std::max(logged_step_, latest_step_in(operation.data));
  if (syncs_the_log(operation)) earliest_step_ = std::max(earliest_step_, logged_step_ + 1);
  if (operation.kind == Operation::kRemove && is_about(operation, FileId::kSuperblock) && has_begun_)
    may_be_forgotten_ = true;
}

// The last step may have been announced by a call that the stop made the job repeat.
void Promises::end_run(const Result& result) {
  if (result.exit_code == kStopped) earliest_step_ = std::max(earliest_step_, announced_step_);
  if (result.ok()) is_finished_ = true;
}

}  // namespace nvtest
