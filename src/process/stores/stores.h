// Sending the program's stores through stubs, so that a layer above hears of each; see arch/stores.h.
//
// A store that has faulted can be run again from its stub, and its site patched to go there by itself. Sites
// and stubs are shared by all threads. Each patches its own copy of the code, so a site that is not patched,
// or cannot be, only faults again.
#pragma once

#include <csignal>
#include <span>

#include "arch/stores.h"
#include "os/range.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::process {

using SiteNumber = uint16_t;
constexpr size_t kMaxStoreSites = 16384;

// What the calling thread knows of a site. A new thread starts with its creator's.
struct OwnSite {
  const arch::StoreStub* patch;  // Null unless it is patched.
  uint8_t form;
  uint8_t misses;      // How often it has been found to write mostly elsewhere.
  uint16_t faults;     // Since it was last patched.
  uint16_t uses;       // Its tracked stores. It wraps.
  uint16_t uses_seen;  // At its last review.

  // These are for the layer above.
  uint16_t scatter;
  uint16_t credit;
  uint32_t last_page;
  uint32_t last_round;
};

struct OwnSites {
  OwnSite* all;  // Null until the thread first runs a stub.
  // The context of the write fault that is being served, unless a stub has refused that store.
  ucontext_t* fault;
  std::array<uint16_t, 2048> passes;  // Sites share these.
};
NV_EXTERN OwnSites own_sites;

// From the program's side of the gate. Returns false and the reason if the decoder cannot be loaded.
bool load_store_decoder(os::Text& reason);

struct FaultingStore {
  SiteNumber number;
  bool is_atomic;
};
// While a write fault is being served: its site. Nothing if no stub can run the instruction.
std::optional<FaultingStore> find_faulting_store();
// Makes the thread go on in that site's stub, and patches the site if it can. Returns false if there is no
// stub.
bool run_in_stub(SiteNumber number);
void unpatch(SiteNumber number);

struct CostlySite {
  Address address;
  uint64_t faults;
};
// Fills the span with the sites that have faulted most, in that order, and returns what it has filled.
std::span<CostlySite> find_costliest_sites(std::span<CostlySite> sites);

// The rest is for this layer.
enum class InStub : uint8_t {
  kNo,
  kYes,
  kForAttention,  // The signal is the fault by which it has stopped there.
};
// For the handler of any signal: takes the thread out of a stub, to the program's own code. A signal that
// names the instruction then names that.
InStub leave_store_stub(ucontext_t& context, siginfo_t* info = nullptr);
// Whether the signal comes from a program's stepping through itself, and must be ignored. A stub counts as
// one step, or the thread would never get through it.
bool is_step_in_stub(const siginfo_t& info, const ucontext_t& context);
// For a fault: whether a debugger's breakpoint behind a site has led its patch astray. If so, the thread goes
// back to the site, which is no longer patched.
bool mend_stray_patch(ucontext_t& context);
// Whether one of the thread's patches reads any of these bytes.
bool is_in_store_patch(ByteRange range);
// The thread's code in the range has been copied to the memfd: takes its patches out of the copy.
void unpatch_copy(ByteRange range);
// For a forked child: restores the code.
void undo_store_patches();

}  // namespace nv::process
