#include "features/readers/loader.h"

#include "process/process.h"

namespace nv::readers {
namespace {

struct Loader final : process::Observer {
  void wake_background_thread() override { asked.notify(); }

  bool has_started = false;
  std::atomic<void (*)()> work{nullptr};
  os::Event asked;
  os::Event finished;
};
NV_SHARED_STATE(Loader, loader, /*fork=*/os::kKept, /*resume=*/os::kKept);

[[noreturn]] void run_loader() {
  for (;;) {
    const uint32_t ticket = loader.asked.ticket();
    process::follow_credentials();
    if (void (*work)() = loader.work) {
      work();
      loader.work = nullptr;
      loader.finished.notify();
    }
    loader.asked.wait(ticket);
  }
}

}  // namespace

void start_loader() {
  if (std::exchange(loader.has_started, true)) return;
  process::observers.add(loader);
  process::start_background_thread(run_loader);
}

// The loader finds the main thread's index here too.
void run_in_first_process(void (*work)()) {
  if (process::self.index == process::kMainThread) return work();
  loader.work = work;
  loader.asked.notify();
  loader.finished.wait_until([] { return loader.work == nullptr; });
}

}  // namespace nv::readers
