#include "features/views/access.h"

#include <sys/mman.h>

#include "arch/registers.h"
#include "features/views/sites.h"
#include "features/views/zone.h"
#include "process/guard.h"
#include "process/self.h"

namespace nv::views {
namespace {

using process::Verdict;

struct Attempt {
  int protection;  // What would allow it.
  std::string_view verb;
};

constexpr Attempt kWriting{PROT_WRITE, "write"};

Attempt attempt_in(const ucontext_t& context) {
  if (arch::is_fetch_fault(context)) return {PROT_EXEC, "execute"};
  return arch::is_write_fault(context) ? kWriting : Attempt{PROT_READ, "read"};
}

bool is_in_metadata(DomainId domain, Address address) {
  return arena_of(domain).metadata().contains(address);
}

bool lies_in_data(ByteRange range) {
  return kDomainZone.contains(range.begin) &&
         (arena_of(slot_at(range.begin)).data() & range).size() == range.size();
}

int allowed_at(DomainId domain, Address address) {
  if (is_in_metadata(domain, address)) return protection_of_metadata(applied.held[domain]);
  if (hidden_part(domain).contains(address)) return PROT_NONE;
  // The rest is what a persistent domain's block has to spare.
  return arena_of(domain).data().contains(address) ? protection_of(applied.held[domain])
                                                   : PROT_READ | PROT_WRITE;
}

bool is_audited(DomainId domain) { return options.mode == Mode::kAudit && is_implicit(domain); }

// View 0 gets this only when it needs it, so that its heap and the other views' stacks never run.
bool may_come_to_execute(DomainId domain) {
  if (is_audited(domain)) return tables.domains[domain].holds_code;
  return own_view == kMainView && (tables.domains[domain].kind == Domain::kExplicit ||
                                   (domain == kMainDomain && tables.allows_global));
}

Verdict decide(Address address, const Attempt& attempt) {
  const DomainId domain = domain_at(address);
  if (domain == kNoDomain || (allowed_at(domain, address) & attempt.protection) != 0)
    return Verdict::kNoObjection;
  const bool in_metadata = is_in_metadata(domain, address);
  if (attempt.protection == PROT_EXEC) {
    if (in_metadata || !may_come_to_execute(domain)) return Verdict::kDenied;
    take_privileges(domain, kOwnership | kExecute);
  } else {
    if (!is_audited(domain)) return Verdict::kDenied;
    allow_crossing(domain, in_metadata ? "free or resize a block, with metadata at" : attempt.verb, address);
  }
  return Verdict::kMended;
}

class Guard final : public process::Guard {
  Verdict judge(Address address, const ucontext_t& context) override {
    return decide(address, attempt_in(context));
  }
  void kernel_will_use(Address address, bool writes) override { may_pass_on({address, address + 1}, writes); }

  // It reaches every thread, so it takes the right to write.
  long protect(ByteRange range, int protection) override {
    if (!lies_in_data(range)) return -EACCES;
    const DomainId domain = slot_at(range.begin);
    if (is_audited(domain)) {
      if ((protection & PROT_EXEC) != 0) tables.domains[domain].holds_code = true;
      allow_crossing(domain, "protect", range.begin);
    } else if ((allowed_at(domain, range.begin) & PROT_WRITE) == 0 ||
               ((protection & ~protection_of(applied.held[domain])) != 0 &&
                decide(range.begin, {PROT_EXEC, ""}) != Verdict::kMended)) {
      return -EACCES;
    }
    {
      const os::Locked locked(tables.lock);
      // Its threads could not follow.
      if (is_held_by_sealed_view(domain)) return -EACCES;
      if (const long result = set_protection(range, protection); result != 0) return result;
    }
    spread_changes();
    return 0;
  }

  long clear(ByteRange range) override {
    if (!lies_in_data(range) || decide(range.begin, kWriting) == Verdict::kDenied) return -EACCES;
    return discard(range) ? 0 : -EPERM;
  }

  void explain(Address address, const ucontext_t& context, os::Text& line) override {
    const DomainId domain = domain_at(address);
    line.add("denied: thread ", process::self.thread->pid.load(), " in view ", own_view, " may not ",
             attempt_in(context).verb, " ", os::Hex{address}, " in domain ", domain);
    if (is_in_metadata(domain, address)) line.add(", among its allocator's metadata");
    if (retired_part(domain).contains(address)) {
      line.add(", in a block that an exited thread has left");
    } else if (is_implicit(domain)) {
      line.add(", which is private to view ", tables.domains[domain].owner);
      if (options.mode == Mode::kAuto) line.add(". If threads must share it, run with NVTHREADS_VIEWS=audit");
    } else if (!is_live_domain(domain)) {
      line.add(tables.domains[domain].kind == Domain::kLost ? ", which a forked child does not get"
                                                            : ", which does not exist");
    }
  }
};
NV_SHARED_STATE(Guard, guard, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void guard_domains() {
  guard.zone = kDomainZone;
  guard.zone_name = "a memory domain";
  guard.shows_buffers = options.mode == Mode::kAudit;
  process::guards.add(guard);
}

bool may_pass_on(ByteRange range, bool is_written) {
  const Attempt attempt{is_written ? PROT_WRITE : PROT_READ, "pass to the kernel"};
  const process::RuntimeScope scope;
  return domain_at(range.begin) == domain_at(range.end - 1) &&
         decide(range.begin, attempt) != Verdict::kDenied &&
         decide(range.end - 1, attempt) != Verdict::kDenied;
}

}  // namespace nv::views
