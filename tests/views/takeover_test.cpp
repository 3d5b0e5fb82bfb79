// A child that is forked in a view cannot take the store over, and says what it loses.
#include "fork/takeover_fixture.h"

namespace nvtest {
namespace {

TEST_P(Takeover, AWorkerOfAViewThatTookNoLockSpeaksHoweverItEnds) {
  expect_a_warning_at_any_end(play("forks_in_a_view", "views/takeover").arg("no lock"));
}

TEST_P(Takeover, AWorkerOfAViewAcknowledgesNothing) {
  expect_no_acknowledgement(play("forks_in_a_view", "views/takeover").arg("locks"));
}

}  // namespace
}  // namespace nvtest
