#include "features/ordinary/regions.h"

#include <pthread.h>

#include "commit/regions/abandoned.h"
#include "commit/regions/regions.h"
#include "heap/volatile_table.h"
#include "process/life/unwinding.h"

namespace nv::ordinary {
namespace {

// Spells double, so this makes four seconds in all. The clock would count the time in a debugger too.
constexpr Duration kShortestSpell = 2ms;
constexpr Duration kLongestSpell = 2048ms;

// A thread's value for the key. Any value gets it a call as it ends.
enum Standing : Address { kHasLocked = 1, kOwesSync };

struct Regions {
  heap::VolatileTable<Hold, kHoldTable> holds;  // Oldest first.
  size_t count = 0;
  uint64_t ended = 0;
  pthread_key_t key = 0;
  std::atomic<bool> holds_back{false};
  os::Event let_go;
  os::Event all_ended;

  std::span<Hold> all() const { return {&holds[0], count}; }

  template <class Predicate>
  void remove_if(Predicate is_removed) {
    count = std::remove_if(&holds[0], &holds[count], is_removed) - &holds[0];
    if (count == 0) all_ended.notify();
  }
};
NV_SHARED_STATE(Regions, regions, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool is_own(const Hold& hold) { return hold.holder == own_identity(); }

Address standing() { return address_of(pthread_getspecific(regions.key)); }
void set_standing(Standing standing) { pthread_setspecific(regions.key, at(standing)); }

// A thread that returns or exits with a lock has chosen where its region ends. A cancelled one has not, and
// one with a robust mutex leaves its update to be repaired.
void end_thread(void* /*standing*/) {
  const Turn turn;
  if (!threads.in_region()) return;
  if (commit::abandon_update() || !process::was_cancelled()) return regions.remove_if(is_own);
  for (Hold& hold : regions.all()) hold.holder = is_own(hold) ? 0 : hold.holder;
}

bool await_end_of_regions(Duration spell) {
  for (const Duration deadline = os::now() + spell;;) {
    const uint32_t ticket = regions.all_ended.ticket();
    const Duration left = deadline - os::now();
    if (!is_any_region_open() || left <= 0ns) return !is_any_region_open();
    end_turn();
    regions.all_ended.wait(ticket, left);
    begin_turn();
  }
}

}  // namespace

void start_regions() {
  if (pthread_key_create(&regions.key, end_thread) != 0 || !regions.holds.reserve(1))
    os::fatal("there is no room to keep track of locks");
}

// An open region may be waiting for a thread that is held back, so those are let go after each spell.
bool begin_turn_between_regions() {
  for (Duration spell = kShortestSpell;; spell *= 2) {
    regions.holds_back = true;
    begin_turn();
    const bool have_ended = await_end_of_regions(spell);
    regions.holds_back = false;
    regions.let_go.notify();
    if (have_ended || spell >= kLongestSpell) return have_ended;
    end_turn();
    os::sleep_for(std::min<Duration>(spell, 10ms));
  }
}

bool is_any_region_open() { return regions.count != 0 || commit::has_abandoned_update(); }

const Hold* oldest_hold() { return regions.count != 0 ? &regions.holds[0] : nullptr; }

void describe_open_region(os::Text& text) {
  const auto own = std::ranges::find_if(regions.all(), is_own);
  const Hold* hold = own != regions.all().end() ? &*own : oldest_hold();
  if (hold == nullptr)
    return void(text.add("a thread has died with a robust mutex that nobody has repaired"));
  text.add("thread ", hold->thread, hold->holder != 0 ? " is" : " has gone while", " in a region");
  if (!commit::is_programs_lock(hold->lock)) return;
  text.add(", with the lock at ", os::Hex{address_of(hold->lock)});
  if (os::Text place; commit::observers.any(&commit::Observer::describe, address_of(hold->lock), place))
    text.add(" (", place, ")");
}

uint64_t count_ended_regions() { return regions.ended; }

void abandon_other_regions() {
  regions.holds_back = false;
  for (Hold& hold : regions.all()) hold.holder = is_own(hold) ? hold.holder : 0;
}

bool OrdinaryThreads::in_region() {
  const Turn turn;
  return std::ranges::any_of(regions.all(), is_own);
}

void OrdinaryThreads::locking() {
  const uint32_t ticket = regions.let_go.ticket();
  if (regions.holds_back && !in_region()) regions.let_go.wait(ticket, kLongestSpell);
}

void OrdinaryThreads::locked(const void* lock) {
  if (standing() == 0) set_standing(kHasLocked);
  const Hold hold{lock, own_identity(), static_cast<pid_t>(os::sys(SYS_gettid)), os::now()};
  const Turn turn;
  if (!regions.holds.reserve(regions.count + 1)) os::fatal("there is no room to keep track of locks");
  regions.holds[regions.count++] = hold;
}

bool OrdinaryThreads::unlocking(const void* lock, bool transferable) {
  const Turn turn;
  const Hold* found = nullptr;
  for (const Hold& hold : regions.all()) {
    if (hold.lock == lock && (is_own(hold) || (transferable && found == nullptr))) found = &hold;
  }
  if (found == nullptr) return false;
  const bool was_own = is_own(*found);
  regions.remove_if([&](const Hold& hold) { return &hold == found; });
  if (std::ranges::none_of(regions.all(), is_own)) ++regions.ended;
  return was_own;
}

void OrdinaryThreads::unlocked() {
  if (!has_work_at_region_end()) return;
  set_standing(kHasLocked);
  sync_thread();
}

void OrdinaryThreads::forget_held(const void* lock) {
  const Turn turn;
  regions.remove_if([&](const Hold& hold) { return hold.lock == lock && is_own(hold); });
}

void OrdinaryThreads::sync_at_region_end() { set_standing(kOwesSync); }

bool OrdinaryThreads::has_work_at_region_end() { return standing() == kOwesSync && !in_region(); }

}  // namespace nv::ordinary
