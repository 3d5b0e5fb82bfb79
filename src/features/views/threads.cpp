#include "features/views/threads.h"

#include "features/views/access.h"
#include "features/views/allocation.h"
#include "features/views/judgement.h"
#include "features/views/lifetimes.h"
#include "features/views/protections.h"
#include "features/views/sealing/seal.h"
#include "features/views/sites.h"
#include "features/views/zone.h"

namespace nv::views {
namespace {

using process::self;
using runtime::ThreadFunction;

// In place of a view: the creator's own, or an automatic one.
constexpr long kAsUsual = -1;

struct StackShape {
  size_t size;  // With the guard. 0 if the program has chosen the memory itself.
  size_t guard;
};

struct Plan {
  ViewId view;
  ThreadFunction function;
  StackShape stack;
};

struct Runner {
  Plan plan;
  std::atomic<pthread_t> handle;
  ByteRange stack;  // Without its guard.
};

constexpr size_t kMostStackBytes = kSlotSize / 8 * 7;

constinit std::array<Runner, process::kMaxThreads> runners{};
// The creator holds its view, and hands that on to the thread.
NV_PER_THREAD std::optional<Plan> planned;
NV_PER_THREAD Address shared_top = 0;
NV_PER_THREAD bool is_delegating = false;

StackShape shape_for(const pthread_attr_t* attributes) {
  void* stack = nullptr;
  size_t size = 0;
  if (attributes != nullptr && pthread_attr_getstack(attributes, &stack, &size) == 0 && stack != nullptr &&
      address_of(stack) + size != 0) {
    return {};
  }
  const pthread_attr_t defaults{};
  if (attributes == nullptr) attributes = &defaults;
  size_t guard = 0;
  pthread_attr_getstacksize(attributes, &size);
  pthread_attr_getguardsize(attributes, &guard);
  // The view's heap lies below, so there is always one.
  guard = align_up(std::clamp<size_t>(guard, 1, kGiB), heap::kSpanSize);
  return {align_up(size, heap::kSpanSize) + guard, guard};
}

long hold_view(long asked, size_t stack_size) {
  const os::Locked locked(table_lock);
  long view = asked == kAsUsual ? own_view : asked;
  const bool is_automatic = options.mode != Mode::kOff && asked == kAsUsual && !is_thread_sealed() &&
                            (own_view == kMainView || view_table[own_view].state == View::kClosing);
  if (is_automatic && (view = add_view(View::kClosing)) < 0) return -EAGAIN;
  if (view != own_view && !is_automatic && !is_manager()) return -EPERM;
  if (asked != kAsUsual && !is_open_view(view)) return -EINVAL;
  if (view == kMainView) return view;
  if (view_table[view].stack_bytes + stack_size > kMostStackBytes ||
      (options.mode != Mode::kAudit && !give_home(view))) {
    if (is_automatic) view_table[view].state = View::kFree;
    return -EAGAIN;
  }
  ++view_table[view].holders;
  view_table[view].stack_bytes += stack_size;
  return view;
}

void let_go(const Plan& plan) {
  if (plan.view != kMainView) view_table[plan.view].stack_bytes -= plan.stack.size;
  release_view(plan.view);
}

// A stack is only ever reused as a stack of the same shape, since a sealed thread cannot take a guard away.
// Its record has the length of its guard where a slab has its count of blocks.
Address allocate_stack(const Arena& arena, StackShape shape) {
  for (heap::Link spare = arena.header().reserved; spare != 0; spare = arena.span(spare - 1).next) {
    const heap::Span& first = arena.span(spare - 1);
    if (first.length * heap::kSpanSize != shape.size || first.taken_blocks * heap::kSpanSize != shape.guard)
      continue;
    arena.unlink(arena.header().reserved, spare - 1);
    return arena.address_of_span(spare - 1);
  }
  const Address stack = arena.take_spans(shape.size, heap::kSpanSize, heap::Span::kReserved).address;
  if (stack != 0)
    arena.span(arena.span_at(stack)).taken_blocks = static_cast<uint16_t>(shape.guard / heap::kSpanSize);
  return stack;
}

ByteRange take_stack(const Plan& plan) {
  const DomainId domain = domain_for(address_of(plan.function));
  if (domain == kNoDomain) return {};
  const process::RuntimeScope scope;
  const os::Locked locked(domain_table[domain].metadata_lock);
  const Address stack = allocate_stack(arena_of(domain), plan.stack);
  if (stack == 0)
    os::fatal("the private domain of view ", own_view, " has no room for another thread's stack");
  set_stack_guard(ByteRange::sized(stack, plan.stack.guard));
  return {stack + plan.stack.guard, stack + plan.stack.size};
}

void give_stack(ByteRange stack, size_t guard, bool domain_goes_too) {
  set_stack_guard({});
  const DomainId domain = slot_at(stack.begin);
  const Arena arena = arena_of(domain);
  if (domain_table[domain].protected_at != 0 && !is_thread_sealed()) {
    const os::Locked locked(table_lock);
    forget_protections(stack);
    protect_domain(domain);
  }
  if (!domain_goes_too || !arena.is_empty()) discard(stack);
  const os::Locked locked(domain_table[domain].metadata_lock);
  arena.link(arena.header().reserved, arena.span_at(stack.begin - guard));
}

void* run_on_private_stack(void* argument) {
  Runner& runner = runners[self.index];
  const Plan plan = runner.plan;
  runner.stack = take_stack(plan);
  if (runner.stack.empty()) return plan.function(argument);
  runner.handle = pthread_self();
  shared_top = align_down(address_of(__builtin_frame_address(0)) - 512, 16);
  void* result = nullptr;
  process::call_on_stack(runner.stack.end, [&] { result = plan.function(argument); });
  return result;
}

class ThreadCalls final : public runtime::ThreadCallObserver {
  int creating(const pthread_attr_t* attributes, ThreadFunction& function) override {
    return plan_thread(kAsUsual, attributes, function);
  }

  // The C library's own threads serve every view, so they run in view 0, and the caller's rights are checked
  // here.
  int delegating() override {
    is_delegating = true;
    return is_thread_sealed() ? EPERM : 0;
  }
  int check_buffer(ByteRange range, bool is_written) override {
    return may_pass_on(range, is_written) ? 0 : EFAULT;
  }
  // A program that knows nothing of views must go on working.
  int check_unlisted_work() override {
    return own_view == kMainView || view_table[own_view].is_automatic ? 0 : EPERM;
  }

  void call_ended() override {
    is_delegating = false;
    drop_unused_plan();
  }

  ByteRange stack_of(pthread_t thread) override {
    for (const process::Thread& each : process::all_threads()) {
      const Runner& runner = runners[each.index()];
      if (runner.handle == thread) return runner.stack;
    }
    return {};
  }

  Address top_of_first_stack() override {
    return os::kDomainZone.contains(address_of(__builtin_frame_address(0))) ? shared_top : 0;
  }
};
constinit ThreadCalls thread_calls;

}  // namespace

void observe_thread_calls() { runtime::thread_call_observers.add(thread_calls); }

int plan_thread(long view, const pthread_attr_t* attributes, ThreadFunction& function) {
  const StackShape stack = shape_for(attributes);
  process::in_runtime([&] {
    const uint64_t before = changes;
    view = hold_view(view, stack.size);
    if (changes != before) spread_changes();
  });
  if (view < 0) return static_cast<int>(-view);
  planned = {static_cast<ViewId>(view), function, stack};
  if (view != kMainView && stack.size != 0) function = run_on_private_stack;
  return 0;
}

void drop_unused_plan() {
  if (planned) process::in_runtime([] { let_go(*std::exchange(planned, std::nullopt)); });
}

// A thread that the C library starts for itself has no plan.
void assign_view(process::ThreadIndex child) {
  if (!planned) {
    const os::Locked locked(table_lock);
    planned = {is_delegating ? kMainView : own_view, nullptr, {}};
    if (planned->view != kMainView) ++view_table[own_view].holders;
  }
  runners[child].plan = *std::exchange(planned, std::nullopt);
  members[child].changes_seen = 0;
  members[child].view = runners[child].plan.view;
}

void unassign_view(process::ThreadIndex child) { let_go(runners[child].plan); }

void begin_in_view(bool reused) {
  own_view = members[self.index].view;
  forget_view(!reused);
  set_stack_guard({});
  shared_top = 0;
  is_delegating = false;
  forget_cached_blocks();
  forget_sites();
  choose_route();
}

void end_in_view() {
  leave_route();
  Runner& runner = runners[self.index];
  runner.handle = 0;
  if (const ByteRange stack = std::exchange(runner.stack, {}); !stack.empty())
    give_stack(stack, runner.plan.stack.guard,
               view_table[own_view].state == View::kClosing && view_table[own_view].holders == 1);
  process::self.is_reusable &= !is_thread_sealed();
  stop_following();
  let_go({own_view, nullptr, runner.plan.view == own_view ? runner.plan.stack : StackShape{}});
}

void become_only_thread() {
  const pthread_t handle = runners[self.index].handle;
  const ByteRange stack = runners[self.index].stack;
  const Plan plan = runners[self.index].plan;
  for (const process::Thread& thread : process::all_threads()) std::construct_at(&runners[thread.index()]);
  runners[process::kMainThread].handle = handle;
  runners[process::kMainThread].stack = stack;
  runners[process::kMainThread].plan = plan;
  members[process::kMainThread].view = own_view;
}

}  // namespace nv::views
