// Exceptions that a signal's handler throws from a patched store, with -fnon-call-exceptions.
#include <nvthreads.hpp>

#include "sites.h"

namespace {

struct BadStore {};

class Counted {
 public:
  explicit Counted(int& count) : count_(count) {}
  ~Counted() { ++count_; }

 private:
  int& count_;
};

int destroyed = 0;

// The tables for exceptions cover the store itself, and no call.
[[gnu::noinline]] int guarded_store(uint64_t* word, uint64_t value) {
  try {
    const Counted counted(destroyed);
    static_cast<volatile uint64_t*>(word)[0] = value;
    static_cast<volatile uint64_t*>(word + WORDS / 4)[-WORDS / 2] = value;
    return 1;
  } catch (const BadStore&) {
    return 0;
  }
}

void thrown_from_a_store() {
  struct sigaction action = {};
  action.sa_handler = [](int) { throw BadStore(); };
  action.sa_flags = SA_NODEFER;
  CHECK(sigaction(SIGSEGV, &action, nullptr) == 0);
  const auto* code = reinterpret_cast<const uint8_t*>(guarded_store);
  const std::vector<uint8_t> original(code, code + 32);
  for (int round = 0; round < 3; ++round) {
    exercise(guarded_store);
    CHECK(suits_settings(!std::equal(original.begin(), original.end(), code)));
    destroyed = 0;
    CHECK(guarded_store(nullptr, 1) == 0 && destroyed == 1);

    patch_sites();
    uint64_t* word = fresh_word();
    try {
      const nv::region update;
      store_long(word, 1);
      store_long(nullptr, 1);
      CHECK(!"thrown");
    } catch (const BadStore&) {
      CHECK(*word == 0);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  const test_case cases[] = {CASE(thrown_from_a_store)};
  return run_and_crash(argv[argc - 1], cases, COUNT(cases));
}
