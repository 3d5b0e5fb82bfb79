// Patching the calling thread's code to jump to the stubs of its stores, and taking that back.
#include <functional>

#include "arch/registers.h"
#include "os/memory.h"
#include "process/gate/patching.h"
#include "process/memory/change.h"
#include "process/process.h"
#include "process/stores/sites.h"
#include "process/stores/stub_pages.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

using arch::PatchBytes;
using arch::StoreStub;

constexpr bool is_at(ByteRange range, arch::TrackedUnits units) {
  return range.begin == units.first * arch::kTrackingUnit &&
         range.size() >= units.count * arch::kTrackingUnit;
}
static_assert(is_at(os::kPersistentZone, arch::kTrackedUnits[0]) &&
              is_at(os::kSegmentZone, arch::kTrackedUnits[1]) &&
              is_at(os::kPrivateZone, arch::kRuntimeUnits));

// A site that has faulted this often without being patched is tried again.
constexpr uint16_t kRetryInterval = 1024;
constexpr uint8_t kMostMisses = 6;
// So many faults cost less than a count of passes through a stub.
constexpr uint16_t kFewUses = 16;

std::span<OwnSite> all_own_sites() { return {own_sites.all, own_sites.all != nullptr ? count_sites() : 0}; }

ByteRange read_by(const OwnSite& site) {
  return ByteRange::sized(site.patch->site, arch::size_of_patch(site.form));
}

// The program's own bytes that the patch stands in place of.
std::span<const uint8_t> replaced_by(const OwnSite& site) {
  const std::span original = site.patch->original();
  return original.first(std::min(original.size(), read_by(site).size()));
}

std::optional<PatchBytes> read_code(ByteRange range) {
  PatchBytes code{};
  return nv_copy(code.data(), at(range.begin), range.size()) ? std::optional(code) : std::nullopt;
}

// Its code may have been unmapped or replaced. A debugger's breakpoint may hide its first byte.
bool is_in_place(const OwnSite& site) {
  if (site.patch == nullptr) return false;
  const std::optional<PatchBytes> code = read_code(read_by(site));
  const PatchBytes patch = arch::make_patch(site.patch->site, site.form, address_of(site.patch));
  return code && ((*code)[0] == patch[0] || (*code)[0] == arch::kBreakpoint) &&
         std::equal(&patch[1], patch.data() + replaced_by(site).size(), &(*code)[1]);
}

// Calls visit() for the thread's patched sites that read any of these bytes, until it returns false.
template <class Visit>
bool for_each_patch_over(ByteRange range, Visit visit) {
  for (Address address = range.begin - (arch::kLongestPatch - 1);
       own_sites.all != nullptr && address < range.end; ++address) {
    const std::optional<SiteNumber> number = site_at(address);
    if (!number) continue;
    OwnSite& site = own_sites.all[*number];
    if (site.patch != nullptr && read_by(site).overlaps(range) && !visit(site)) return false;
  }
  return true;
}

// A debugger would later put back the byte that it found under its breakpoint. Earlier sites whose jumps end
// in these bytes go first.
bool remove_patch(OwnSite& site) {
  if (is_in_place(site)) {
    const ByteRange range = read_by(site);
    if (*at<uint8_t>(range.begin) == arch::kBreakpoint || !is_private_code(range) ||
        !for_each_patch_over(ByteRange::sized(range.begin, replaced_by(site).size()),
                             [&](OwnSite& earlier) { return &earlier == &site || remove_patch(earlier); }) ||
        !overwrite_code(range.begin, replaced_by(site))) {
      return false;
    }
  }
  site.patch = nullptr;
  site.faults = 0;
  return true;
}

// A breakpoint on one of the following instructions changes where the jump leads.
bool survives_breakpoints(const StoreStub& stub, size_t form) {
  const PatchBytes patch = arch::make_patch(stub.site, form, address_of(&stub));
  for (size_t borrowed = stub.original().size(); borrowed < arch::size_of_patch(form); ++borrowed) {
    PatchBytes broken = patch;
    broken[borrowed] = arch::kBreakpoint;
    if (broken == patch || !keep_faulting_at(arch::target_of_patch(stub.site, form, broken))) return false;
  }
  return true;
}

// The runtime's own threads lie in the first process, and run the C library's memcpy too.
bool may_patch(ByteRange range) {
  const bool is_shared = self.index == kMainThread && in_c_library(range.begin);
  return range.whole_pages().size() == kPageSize && is_private_code(range) && !is_in_call_patch(range) &&
         (!is_shared || arch::can_change_running_code(range.begin));
}

const StoreStub* patch_in_form(SiteNumber number, Address address, size_t length, size_t form,
                               bool may_limit_break) {
  const ByteRange range = ByteRange::sized(address, arch::size_of_patch(form));
  const std::optional<PatchBytes> code = may_patch(range) ? read_code(range) : std::nullopt;
  const StoreStub* stub =
      code ? stub_within(number, arch::window_of_patch(address, length, form, *code), may_limit_break)
           : nullptr;
  if (stub == nullptr || !survives_breakpoints(*stub, form)) return nullptr;
  // Earlier sites whose jumps end in these bytes fault again, and are then patched for the new ones.
  const size_t size = std::min(length, range.size());
  const PatchBytes patch = arch::make_patch(address, form, address_of(stub));
  if (!for_each_patch_over(ByteRange::sized(address, size), remove_patch) ||
      !overwrite_code(address, std::span(patch).first(size))) {
    return nullptr;
  }
  OwnSite& site = own_sites.all[number];
  site.patch = stub;
  site.form = static_cast<uint8_t>(form);
  site.uses_seen = site.uses;
  count(config::Counter::kPatchedStores);
  return stub;
}

const StoreStub* patch_site(SiteNumber number, Address address) {
  const size_t length = length_of_site(number);
  for (const bool may_limit_break : {false, true}) {
    for (size_t form = 0; form < arch::count_patch_forms(length); ++form) {
      if (const StoreStub* stub = patch_in_form(number, address, length, form, may_limit_break)) return stub;
    }
  }
  return nullptr;
}

void review(void* in_stub) {
  OwnSite& site = own_sites.all[store_stub_containing(address_of(in_stub))->number];
  const auto uses = static_cast<uint16_t>(site.uses - std::exchange(site.uses_seen, site.uses));
  if (uses <= kFewUses && remove_patch(site)) site.misses = std::min<uint8_t>(site.misses + 1, kMostMisses);
}

}  // namespace

bool run_in_stub(SiteNumber number) {
  ucontext_t& context = *own_sites.fault;
  const Address address = arch::program_counter(context);
  OwnSite& site = own_sites.all[number];
  const bool is_due = site.faults++ % kRetryInterval == (1 << site.misses) - 1;
  const StoreStub* stub =
      is_due && is_patching_enabled() && !self.bypass ? patch_site(number, address) : nullptr;
  if (stub == nullptr) stub = stub_within(number, arch::window_near(address), true);
  if (stub != nullptr) arch::set_program_counter(context, address_of(stub));
  return stub != nullptr;
}

void unpatch(SiteNumber number) { remove_patch(own_sites.all[number]); }

bool is_step_in_stub(const siginfo_t& info, const ucontext_t& context) {
  const Address place = arch::program_counter(context);
  return info.si_signo == SIGTRAP && info.si_code == TRAP_TRACE &&
         (self.busy != 0 || arch::is_in_store_entry(place) || store_stub_containing(place) != nullptr);
}

InStub leave_store_stub(ucontext_t& context, siginfo_t* info) {
  const bool names_instruction = info != nullptr && info->si_code > 0 &&
                                 (info->si_signo == SIGFPE || info->si_signo == SIGILL) &&
                                 address_of(info->si_addr) == arch::program_counter(context);
  const bool has_stopped = arch::return_to_store_stub(context);
  const StoreStub* stub = store_stub_containing(arch::program_counter(context));
  if (stub == nullptr) return InStub::kNo;
  arch::leave_store_stub(*stub, context);
  if (names_instruction) info->si_addr = at(arch::program_counter(context));
  return has_stopped ? InStub::kForAttention : InStub::kYes;
}

bool mend_stray_patch(ucontext_t& context) {
  for (OwnSite& site : all_own_sites()) {
    const std::optional<PatchBytes> code = is_in_place(site) ? read_code(read_by(site)) : std::nullopt;
    if (!code || arch::target_of_patch(site.patch->site, site.form, *code) != arch::program_counter(context))
      continue;
    const StoreStub* stub = site.patch;
    arch::set_program_counter(context, remove_patch(site) ? stub->site : address_of(stub));
    return true;
  }
  return false;
}

bool is_in_store_patch(ByteRange range) { return !for_each_patch_over(range, std::not_fn(is_in_place)); }

void unpatch_copy(ByteRange range) {
  for (const OwnSite& site : all_own_sites()) {
    if (site.patch != nullptr && range.contains(site.patch->site) && is_in_place(site))
      memfd->write_at(replaced_by(site).data(), replaced_by(site).size(), site.patch->site);
  }
}

void undo_store_patches() {
  bool are_all_undone = true;
  for (OwnSite& site : all_own_sites()) are_all_undone &= remove_patch(site);
  forget_sites(are_all_undone);
}

}  // namespace nv::process

// It must leave the vector registers alone, however it is compiled.
extern "C" [[gnu::target("general-regs-only")]] void nv::arch::nv_review_store(Address in_stub) {
  if (process::self.bypass || !process::awake) return;
  nv_call_keeping_vectors(process::review, reinterpret_cast<void*>(in_stub), process::self.work_stack);
}
