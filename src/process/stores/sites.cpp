#include "process/stores/sites.h"

#include <sys/mman.h>

#include "arch/registers.h"
#include "os/futex.h"
#include "os/loading/loader.h"
#include "process/memory/address_space.h"
#include "process/stores/stub_pages.h"
#include "process/user_memory.h"

namespace nv::process {

NV_THREAD_STATE(OwnSites, own_sites, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

using arch::StoreStub;

constexpr size_t kOwnSitesSize = kMaxStoreSites * sizeof(OwnSite);

struct Site {
  Address address;
  uint64_t faults;
  arch::Store store;  // Its size is 0 if no stub can run it.
  // Where a stub must lie depends on the bytes behind the site, which other patches change.
  std::array<const StoreStub*, 8> stubs;
};

struct Sites {
  arch::Decoder decoder;
  os::Lock lock;
  std::atomic<size_t> count;
  std::array<Site, kMaxStoreSites> all;
  std::array<std::atomic<uint16_t>, 2 * kMaxStoreSites> index;  // One more than a number.
};
NV_SHARED_STATE(Sites, sites, /*fork=*/os::kKept, /*resume=*/os::kKept);

class SitesLocked : os::Pinned {
 public:
  // The holder may be waiting for this thread to follow a change of mappings.
  SitesLocked() {
    while (!sites.lock.try_lock_for(200us)) catch_up_mappings();
  }
  ~SitesLocked() { sites.lock.unlock(); }
};

std::atomic<uint16_t>& site_entry(Address address) {
  for (size_t place = address * 0x9e3779b97f4a7c15 >> 48;; ++place) {
    std::atomic<uint16_t>& entry = sites.index[place % sites.index.size()];
    if (const uint16_t found = entry; found == 0 || sites.all[found - 1].address == address) return entry;
  }
}

// As much of the instruction's longest length as can be read.
arch::Code<arch::kLongestInstruction> read_instruction(Address address) {
  arch::Code<arch::kLongestInstruction> code{};
  const size_t in_page = std::min(code.bytes.size(), kPageSize - address % kPageSize);
  for (const size_t size : {code.bytes.size(), in_page}) {
    if (code.size == 0 && nv_copy(code.bytes.data(), at(address), size))
      code.size = static_cast<uint8_t>(size);
  }
  return code;
}

// A new process inherits the patches, and so must inherit what is known of them.
void map_own_sites() {
  own_sites.all = static_cast<OwnSite*>(os::map_private(kOwnSitesSize));
  os::sys(SYS_madvise, own_sites.all, kOwnSitesSize, MADV_DOFORK);
}

}  // namespace

bool load_store_decoder(os::Text& reason) {
  if (sites.decoder[0] != nullptr) return true;
  void* library = os::load_library(arch::kDecoderLibrary);
  arch::Decoder decoder{};
  for (size_t i = 0; library != nullptr && i < decoder.size(); ++i)
    decoder[i] = os::find_symbol(library, arch::kDecoderFunctions[i]);
  if (std::ranges::count(decoder, nullptr) == 0) sites.decoder = decoder;
  if (sites.decoder[0] == nullptr) reason.add(arch::kDecoderLibrary, " cannot be loaded");
  return sites.decoder[0] != nullptr;
}

std::optional<SiteNumber> site_at(Address address) {
  const uint16_t found = site_entry(address);
  if (found == 0 || sites.all[found - 1].address != address) return std::nullopt;
  return found - 1;
}

size_t count_sites() { return sites.count; }

size_t length_of_site(SiteNumber number) { return sites.all[number].store.original.size; }

// Other code may have come to lie there, by dlclose or from a compiler.
std::optional<FaultingStore> find_faulting_store() {
  if (own_sites.fault == nullptr || sites.decoder[0] == nullptr) return std::nullopt;
  if (own_sites.all == nullptr) map_own_sites();
  const Address address = arch::program_counter(*own_sites.fault);
  const auto code = read_instruction(address);
  const SitesLocked locked;
  std::atomic<uint16_t>& entry = site_entry(address);
  if (entry == 0 && sites.count == kMaxStoreSites) return std::nullopt;
  if (entry == 0) {
    sites.all[sites.count] = {address, 0, {}, {}};
    entry = static_cast<uint16_t>(++sites.count);
  }
  const SiteNumber number = entry - 1;
  Site& site = sites.all[number];
  ++site.faults;
  const std::span known = site.store.original.all();
  if (known.empty() || !std::ranges::equal(known, std::span(code.bytes).first(known.size()))) {
    const std::optional<arch::Store> store = arch::decode_store(sites.decoder, code.all());
    if (!store) return std::nullopt;
    site.store = *store;
    site.stubs = {};
  }
  // Its patch has gone with its code, and what was learnt of it no longer holds.
  if (own_sites.all[number].patch != nullptr) own_sites.all[number] = {};
  return FaultingStore{number, site.store.shape.is_atomic != 0};
}

const StoreStub* stub_within(SiteNumber number, arch::StubWindow wanted, bool may_limit_break) {
  const ByteRange window = ByteRange::sized(wanted.begin, wanted.size);
  const SitesLocked locked;
  catch_up_mappings();
  Site& site = sites.all[number];
  for (const StoreStub* stub : site.stubs) {
    if (stub != nullptr && window.contains(address_of(stub))) return stub;
  }
  const Address slot = find_stub_slot(window, may_limit_break);
  if (slot == 0) return nullptr;
  const uint16_t* passes = &own_sites.passes[number % own_sites.passes.size()];
  const auto stub = arch::assemble_store_stub(site.store, site.address, number, passes, slot);
  if (!stub || !fill_stub_slot(slot, *stub)) return nullptr;
  std::shift_right(site.stubs.begin(), site.stubs.end(), 1);
  return site.stubs[0] = at<const StoreStub>(slot);
}

bool keep_faulting_at(Address address) {
  const SitesLocked locked;
  return keep_faulting(address);
}

std::span<CostlySite> find_costliest_sites(std::span<CostlySite> costliest) {
  size_t found = 0;
  for (const Site& site : std::span(sites.all).first(sites.count)) {
    if (found < costliest.size()) costliest[found++] = {};
    if (site.faults <= costliest[found - 1].faults) continue;
    costliest[found - 1] = {site.address, site.faults};
    std::ranges::sort(costliest.first(found), std::greater(), &CostlySite::faults);
  }
  return costliest.first(found);
}

void forget_sites(bool unmaps_stubs) {
  sites.lock.reset();
  if (sites.count.exchange(0) != 0) std::construct_at(&sites.index);
  forget_stub_pages(unmaps_stubs);
  if (own_sites.all != nullptr) os::sys(SYS_madvise, own_sites.all, kOwnSitesSize, MADV_DONTNEED);
}

}  // namespace nv::process
