// A reader with ordinary threads. Its state is loaded whole into plain memory, which is then read-only.
#include <sys/mman.h>

#include <csignal>

#include "commit/regions/lock_proxies.h"
#include "commit/source.h"
#include "commit/working_copy.h"
#include "features/ordinary/blocks.h"
#include "features/ordinary/commits.h"
#include "features/ordinary/regions.h"
#include "features/ordinary/tools/tool.h"
#include "features/readers/held_state.h"
#include "features/readers/readers.h"
#include "heap/heap.h"
#include "runtime/child_handlers.h"
#include "runtime/feature.h"
#include "runtime/real_functions.h"
#include "runtime/runtime.h"
#include "runtime/statistics.h"

namespace nv::ordinary {
namespace {

using readers::held_state;

NV_SHARED_STATE(struct sigaction, earlier_action, /*fork=*/os::kKept, /*resume=*/os::kKept);

// Past a sanitizer, which would wrap the handler.
void set_fault_action(const struct sigaction& action, struct sigaction* earlier) {
  reinterpret_cast<decltype(&sigaction)>(runtime::real_function("sigaction"))(SIGSEGV, &action, earlier);
}

// The access then faults again, for the tool to report.
void explain_fault(int signal, siginfo_t* fault, void* /*context*/) {
  const Address address = address_of(fault->si_addr);
  if (fault->si_code == SEGV_ACCERR && commit::space.contains(address))
    commit::refuses_change(os::Text::of("a write to ", os::Hex{address}).c_str());
  set_fault_action(earlier_action, nullptr);
  if (fault->si_code <= 0) raise(signal);
}

void protect_areas(int protection) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area)
    os::sys(SYS_mprotect, commit::used_part(area).begin, commit::used_part(area).size(), protection);
}

// Pages that are the same stay untouched, and so those of zeros take no memory.
bool load(ByteRange place, store::Error& error) {
  constexpr size_t kAtOnce = 64;
  const store::Snapshot& state = held_state.follower().state();
  const os::ScopedArray<store::Page> pages(kAtOnce);
  std::array<uint64_t, kAtOnce> sums{};
  std::array<bool, kAtOnce> intact{};
  while (!place.empty()) {
    const Address data = std::max(place.begin, align_down(state.next_data(place), kPageSize));
    process::discard_shared({place.begin, data});
    const size_t count = std::min(kAtOnce, (place.end - data) / kPageSize);
    if (count != 0 && !state.read(store::page_of(data), {pages.begin(), count}, {sums.data(), count},
                                  {intact.data(), count}, error))
      return false;
    for (size_t page = 0; page < count; ++page) {
      if (at<store::Page>(data)[page] != pages[page]) at<store::Page>(data)[page] = pages[page];
    }
    place.begin = data + count * kPageSize;
  }
  return true;
}

// Memory may hold part of the state already, so a failure ends the program, as it does in a reader that loads
// lazily.
void show(std::span<const store::PageRun> changed) {
  store::AreaSizes& sizes = held_state.sizes;
  std::ranges::transform(sizes, held_state.follower().state().area_sizes(), sizes.begin(), std::ranges::max);
  const auto for_each_place = [&](size_t area, auto visit) {
    for (const store::PageRun& run : changed)
      visit(run.range() & ByteRange::sized(store::kAreas[area].range.begin, sizes[area]));
  };
  store::Error error;
  if (!tool->admits(sizes, error)) os::fatal(error.message);
  protect_areas(PROT_READ | PROT_WRITE);
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    if (sizes[area] != 0 && !commit::extend(store::kAreas[area].range.begin + sizes[area]))
      os::fatal("the store ", commit::store_path(), " is too large for this address space");
    for_each_place(area, [&](ByteRange place) {
      if (!load(place, error)) os::fatal(error.message);
    });
  }
  for (const size_t area : {store::kSpanArea, store::kNameArea}) {
    for_each_place(area, [](ByteRange place) {
      for (Address page = place.begin; page < place.end; page += kPageSize)
        heap::follow_records(ByteRange::sized(page, kPageSize));
    });
  }
  protect_areas(PROT_READ);
  if (tool->name() != nullptr) show_stored_blocks();
}

bool open_for_reading(const char* path, store::Error& error) {
  if (!readers::hold_state(path, error)) return false;
  commit::sourcing.source = &held_state;
  commit::proxied = commit::space;
  const store::PageRun all{0, store::page_of(store::kBase + store::kSpaceSize)};
  show({&all, 1});
  struct sigaction action {};
  action.sa_sigaction = explain_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  set_fault_action(action, &earlier_action);
  return true;
}

long advance() {
  store::PageRuns changed;
  if (store::Error error; !held_state.follower().refresh(changed, error)) {
    os::warn("cannot refresh: ", error.message);
    return -error.code;
  }
  if (changed.empty()) return 0;
  show(changed.sorted());
  return 1;
}

long refresh() {
  runtime::need_store();
  const SignalsHeld held;
  const os::Locked locked(commit_lock);
  long result = -EBUSY;
  if (begin_turn_between_regions()) process::in_runtime([&] { result = advance(); });
  end_turn();
  return result;
}

class ReadingThreads final : public OrdinaryThreads {
 public:
  long pid = 0;  // Of the process that has the hold.

 private:
  const char* why_nothing_can_be_undone() const override { return nullptr; }
  commit::Health health() override {
    return {0ns, 0ns, 0, nullptr, 0, commit::store_directory().free_space(), 0};
  }

  long sync_thread() override {
    if (in_region()) return -EDEADLK;
    return runtime::state.store_is_ready ? commit::planned_policy().sync() : 0;
  }

  // As readers' own observer does.
  int finish_exit(int status) override {
    runtime::write_statistics();
    if (runtime::state.store_is_ready && pid == os::sys(SYS_getpid))
      process::in_runtime([] { held_state.close(); });
    return status;
  }
};
NV_SHARED_STATE(ReadingThreads, reading_threads, /*fork=*/os::kKept, /*resume=*/os::kKept);

// A child has a fixed copy, unless the store has yet to be opened.
void leave_hold_to_parent() {
  if (!runtime::state.store_is_ready) return void(reading_threads.pid = os::sys(SYS_getpid));
  os::close_kept_descriptors();
  runtime::state.leave_parents_store();
}

// It comes after the two features that it joins.
struct ReadingFeature final : runtime::Feature {
  void add_to_plan(runtime::Plan& plan) override {
    if (!plan.uses("ordinary") || !plan.uses("readers")) return;
    plan.open_store = open_for_reading;
    commit::use_substitute(reading_threads);
    readers::refresh_instead = refresh;
    reading_threads.pid = os::sys(SYS_getpid);
    runtime::run_in_children(leave_hold_to_parent);
  }
};
NV_FEATURE(ReadingFeature, reading_feature);

}  // namespace
}  // namespace nv::ordinary
