// What this layer does as the program starts, faults, starts threads and forks.
#include "process/guard.h"

#include <sys/mman.h>

#include "process/life/backtrace.h"
#include "process/self.h"
#include "views/access.h"
#include "views/allocation.h"
#include "views/persistent.h"
#include "views/policy.h"
#include "views/seal.h"
#include "views/sites.h"
#include "views/threads.h"
#include "views/zone.h"

namespace nv::views {

constinit bool started = false;

namespace {

using config::Views;
using process::Verdict;

struct Attempt {
  int protection;  // What would allow it.
  std::string_view verb;
};

constexpr Attempt kReading{PROT_READ, "read"};
constexpr Attempt kWriting{PROT_WRITE, "write"};
constexpr Attempt kExecuting{PROT_EXEC, "execute"};

Attempt attempt_in(const ucontext_t& context) {
  constexpr greg_t kWriteFault = 2;
  constexpr greg_t kFetchFault = 16;
  const greg_t code = context.uc_mcontext.gregs[REG_ERR];
  return (code & kFetchFault) != 0 ? kExecuting : (code & kWriteFault) != 0 ? kWriting : kReading;
}

bool is_in_books(DomainId domain, Address address) { return arena_of(domain).books().contains(address); }

int allowed_at(DomainId domain, Address address) {
  if (is_in_books(domain, address))
    return (held[domain] & kAllocate) != 0 ? PROT_READ | PROT_WRITE : PROT_NONE;
  // The rest is what a persistent domain's block has to spare.
  return arena_of(domain).data().contains(address) ? protection_of(held[domain]) : PROT_READ | PROT_WRITE;
}

bool is_audited(DomainId domain) {
  const Domain::Kind kind = domain_table[domain].kind;
  return mode == Views::kAudit && (kind == Domain::kImplicit || kind == Domain::kOrphaned);
}

Verdict judge_attempt(Address address, const Attempt& attempt) {
  const DomainId domain = domain_at(address);
  if (domain == kNoDomain || (allowed_at(domain, address) & attempt.protection) != 0)
    return Verdict::kNoObjection;
  if (attempt.protection != PROT_EXEC) {
    if (!is_audited(domain)) return Verdict::kDenied;
    allow_crossing(domain,
                   is_in_books(domain, address) ? "free or resize a block, with books at" : attempt.verb,
                   address);
    return Verdict::kMended;
  }
  // View 0 gets this only when it needs it, so that its heap and the other views' stacks never run.
  const bool is_for_code =
      domain_table[domain].kind == Domain::kExplicit || (domain == kMainDomain && allows_global);
  if (own_view != kMainView || !is_for_code || is_in_books(domain, address)) return Verdict::kDenied;
  const os::Locked locked(table_lock);
  privilege_table[kMainView][domain] |= kExecute;
  return Verdict::kMended;
}

class Guard final : public process::Guard {
  void waking() override { share_zone(); }
  void thread_spawning(process::ThreadIndex child) override { assign_view(child); }
  void spawn_failed(process::ThreadIndex child) override { unassign_view(child); }
  void thread_started(bool reused) override { begin_in_view(reused); }
  void thread_exiting() override { end_in_view(); }
  void follow() override { views::follow(); }

  Verdict judge(Address address, const ucontext_t& context) override {
    const Attempt attempt = attempt_in(context);
    const Verdict verdict = judge_attempt(address, attempt);
    if (verdict == Verdict::kMended && attempt.protection == PROT_EXEC)
      hold(domain_at(address), kOwnership | kExecute);
    return verdict;
  }

  void report(Address address, const ucontext_t& context) override {
    const DomainId domain = domain_at(address);
    os::Text line =
        os::Text::of("denied: thread ", process::self.thread->pid.load(), " in view ", own_view, " may not ",
                     attempt_in(context).verb, " ", os::Hex{address}, " in domain ", domain);
    if (is_in_books(domain, address)) line.add(", among its allocator's books");
    if (!is_live_domain(domain)) {
      line.add(domain_table[domain].kind == Domain::kLost ? ", which a forked child does not get"
                                                          : ", which does not exist");
    } else if (domain_table[domain].kind != Domain::kExplicit) {
      line.add(", which is private to view ", domain_table[domain].owner);
      if (mode == Views::kAuto) line.add(". If threads must share it, run with NVTHREADS_VIEWS=audit");
    }
    os::print_line(line);
  }

  void kernel_will_use(Address address, bool writes) override {
    judge_attempt(address, {writes ? PROT_WRITE : PROT_READ, "pass to the kernel"});
  }

  // Other threads do not follow, so an audit has the site shared, and its blocks are then ordinary memory.
  long protect(ByteRange range, int protection) override {
    const DomainId domain = slot_at(range.begin);
    if (!lies_in_data(range)) return -EACCES;
    if (is_audited(domain)) {
      allow_crossing(domain, "protect", range.begin);
    } else if ((protection & ~protection_of(held[domain])) != 0) {
      return -EACCES;
    }
    process::self.is_reusable = false;
    return os::sys(SYS_mprotect, range.begin, range.size(), protection);
  }

  long clear(ByteRange range) override {
    if (!lies_in_data(range) || judge_attempt(range.begin, kWriting) == Verdict::kDenied) return -EACCES;
    return discard(range) ? 0 : -EPERM;
  }

  bool may_fork() override {
    if (is_thread_sealed()) os::warn("fork is refused in a sealed view");
    return !is_thread_sealed();
  }

  void copy_for_fork() override { copy_zone_for_fork(); }

  void after_fork(bool in_child) override {
    if (!in_child) return discard_fork_copy();
    PersistentTurn::reset();
    become_only_thread();
    install_fork_copy();
    for (View& view : used_views().subspan(1)) view.holders = &view == &view_table[own_view] ? 1 : 0;
    views::follow();
  }

  static bool lies_in_data(ByteRange range) {
    return os::kDomainZone.contains(range.begin) &&
           (arena_of(slot_at(range.begin)).data() & range).size() == range.size();
  }
};

constinit Guard guard;

}  // namespace

void start(const config::Settings& settings) {
  if (started) return;
  if (process::all_threads().size() > 1) {
    os::fatal(
        "this program reaches memory views in a way that cannot be seen at its start: call smv_main_init() "
        "before it starts a thread");
  }
  mode = settings.views;
  if (mode != Views::kOff) read_policy(settings.policy, mode == Views::kAudit);
  start_tables();
  find_wrappers();
  // A thread that is denied an access may hold the loader's lock, or be unable to open files.
  if (mode == Views::kOff) process::load_unwinder();
  allows_global = mode == Views::kOff;
  guard.shows_buffers = mode == Views::kAudit;
  process::in_runtime([] {
    reserve_zone();
    process::guard = &guard;
    started = true;
    process::awake ? share_zone() : follow();
  });
  choose_route();
}

}  // namespace nv::views
