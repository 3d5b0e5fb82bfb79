// A region logs a line and throws, while an event loop that has nothing to do with it is busy.
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <atomic>
#include <nvthreads.hpp>

#include "../support/check.h"

namespace {

struct Bank {
  std::mutex lock;
  long balance;
};

std::atomic<long> turns;

void* run_event_loop(void* unused) {
  const int set = epoll_create1(0);
  epoll_event event{EPOLLIN, {}};
  CHECK(epoll_ctl(set, EPOLL_CTL_ADD, eventfd(1, 0), &event) == 0);
  while (epoll_wait(set, &event, 1, -1) == 1) ++turns;
  return unused;
}

}  // namespace

int main() {
  Bank& bank = nv::find_or_construct<Bank>("bank");
  start_thread(run_event_loop, 0);
  try {
    const nv::region update(bank.lock);
    bank.balance -= 10;
    CHECK(write(STDOUT_FILENO, "overdrawn\n", 10) == 10);
    for (const long until = turns + 2; turns < until;) usleep(100);
    throw std::runtime_error("overdrawn");
  } catch (const std::runtime_error&) {
    CHECK(bank.balance == 0);
  }
}
