// Race-free C++ that hands persistent data over through atomics, where the library sees no call.
#include <atomic>
#include <barrier>
#include <future>
#include <latch>
#include <nvthreads.hpp>
#include <semaphore>

#include "../support/check.h"

namespace {

struct Exchange {
  long question, answer;
};

// Each thread has written the page before the other's write, and makes no call after its own. So neither a
// copy of the page nor a system call's release can pass for the handover.
template <class Give, class Take>
void hand_over(Give give, Take take) {
  Exchange& exchange = nv::find_or_construct<Exchange>("exchange");
  std::atomic<int> stage{0};
  const auto spin_until = [&stage](int wanted) {
    while (stage < wanted) __builtin_ia32_pause();
  };
  std::thread worker([&] {
    spin_until(1);
    exchange.answer = exchange.question + 1;
    give();
    stage = 2;
    spin_until(3);
  });
  exchange.question = 41;
  stage = 1;
  spin_until(2);
  take();
  CHECK(exchange.answer == 42);
  stage = 3;
  worker.join();
}

void future() {
  std::promise<void> promise;
  std::future<void> result = promise.get_future();
  hand_over([&] { promise.set_value(); }, [&] { result.get(); });
}

void latch() {
  std::latch done(1);
  hand_over([&] { done.count_down(); }, [&] { done.wait(); });
}

void barrier() {
  std::barrier<> both(2);
  hand_over([&] { static_cast<void>(both.arrive()); }, [&] { both.arrive_and_wait(); });
}

void semaphore() {
  std::binary_semaphore ready(0);
  hand_over([&] { ready.release(); }, [&] { ready.acquire(); });
}

struct Atomics {
  std::atomic<long> count;
  std::atomic<bool> stop;
  std::atomic<int> turn;
  long plain;
};

void counter() {
  constexpr long kEach = 100000;
  Atomics& atomics = nv::find_or_construct<Atomics>("atomics");
  const long before = atomics.count;
  const auto count = [&] {
    for (long i = 0; i < kEach; ++i) ++atomics.count;
  };
  std::thread other(count);
  count();
  other.join();
  CHECK(atomics.count == before + 2 * kEach);
  printf("%ld\n", atomics.count.load());
}

void flag() {
  Atomics& atomics = nv::find_or_construct<Atomics>("atomics");
  std::thread worker([&] {
    while (!atomics.stop) ++atomics.count;
  });
  while (atomics.count == 0) __builtin_ia32_pause();
  atomics.stop = true;
  worker.join();
}

void wait_and_notify() {
  constexpr int kTurns = 200;
  Atomics& atomics = nv::find_or_construct<Atomics>("atomics");
  const auto play = [&](int first) {
    for (int turn = first; turn < kTurns; turn += 2) {
      atomics.turn.wait(turn - 1);
      CHECK(atomics.plain++ == turn);
      atomics.turn = turn + 1;
      atomics.turn.notify_one();
    }
  };
  std::thread other(play, 1);
  play(0);
  other.join();
  CHECK(atomics.plain == kTurns);
}

template <class Root>
void try_root(const char* name) {
  try {
    nv::find_or_construct<Root>(name);
    printf("%s: opened\n", name);
  } catch (const std::system_error& error) {
    CHECK(error.code() == std::errc::not_supported && nvlookup(name) == nullptr);
    printf("%s\n", error.what());
  }
}

struct Flagged {
  long number;
  std::array<std::atomic_flag, 2> flags;
};

struct Node {
  std::atomic<Node*> next;
};

struct List {
  Node* head = nv::construct<Node>();
};

void roots() {
  try_root<Exchange>("plain");
  try_root<Atomics>("member");
  try_root<Flagged>("flag");
  try_root<nv::map<int, Atomics>>("element");
  try_root<List>("pointer");
}

}  // namespace

int main(int argc, char** argv) {
  const test_case cases[] = {CASE(future),  CASE(latch), CASE(barrier),         CASE(semaphore),
                             CASE(counter), CASE(flag),  CASE(wait_and_notify), CASE(roots)};
  return run_case(argv[argc - 1], cases, COUNT(cases));
}
