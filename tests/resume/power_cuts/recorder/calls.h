// The system calls that change or sync files, and what each did.
#pragma once

#include <functional>

#include "resume/power_cuts/recorder/tracee.h"

namespace nvtest {

// From here on, the process stops for its tracer at each step, and `with_files` at each of those calls.
void stop_at_calls(bool with_files);

// Given the result of a call that has succeeded, says what it did. Throws if that cannot be modelled.
using Outcome = std::function<std::optional<Operation>(long result)>;

// Looks at a call before it is made. Gives no function if it is none of the recorded directory's business.
Outcome examine(const Tracee& tracee, const std::filesystem::path& root);

}  // namespace nvtest
