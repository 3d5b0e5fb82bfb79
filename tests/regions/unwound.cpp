// unwound HOW: destructors that let go of a lock in the middle of an update.
#include <nvthreads.hpp>
#include <string_view>

#include "../support/check.h"

namespace {

struct Counts {
  long half;
  long whole;
};

Counts* counts;
std::mutex lock;
std::string_view how;

// Its own region begins while the thread is being unwound, and must commit.
struct Tidy {
  Tidy() = default;
  Tidy(const Tidy&) = delete;
  Tidy& operator=(const Tidy&) = delete;
  ~Tidy() {
    const nv::region update(lock);
    counts->whole = 1;
  }
};

void* leave_half_way(void* unused) {
  const Tidy tidy;
  const nv::region update(lock);
  counts->half = 1;
  if (how == "pthread_exit") pthread_exit(nullptr);
  pthread_cancel(pthread_self());
  pause();
  return unused;
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 2);
  how = argv[1];
  counts = &nv::find_or_construct<Counts>("counts");
  if (how == "show") {
    printf("%ld %ld %s\n", counts->half, counts->whole, nvcrashed() ? "crashed" : "clean");
  } else if (how == "static") {
    static const std::lock_guard guard(lock);
    counts->half = 1;
  } else if (how == "thread_local") {
    thread_local const std::lock_guard guard(lock);
    counts->half = 1;
  } else {
    join_thread(start_thread(leave_half_way, 0));
  }
}
