#include "store/log/pmem.h"

#include <libpmem.h>
#include <sys/mman.h>

#include <cstdlib>
#include <string_view>

#include "os/clock.h"
#include "os/loading/loader.h"

namespace nv::store {

static_assert(Pmem::kStreamNoDrain == (PMEM_F_MEM_NONTEMPORAL | PMEM_F_MEM_NODRAIN));

namespace {

// Where the CPUs' counters disagree, the kernel uses another source, which takes a system call. The program
// may have replaced the C library's function.
decltype(Pmem::read_clock) find_quick_clock() {
  constexpr int kAttempts = 32;
  constexpr Duration kLongestReading = 150ns;
  void* vdso = os::load_library("linux-vdso.so.1");
  const auto read_clock = reinterpret_cast<decltype(Pmem::read_clock)>(
      vdso == nullptr ? nullptr : os::find_symbol(vdso, "__vdso_clock_gettime"));
  for (int attempt = 0; read_clock != nullptr && attempt < kAttempts; ++attempt) {
    timespec first{};
    timespec second{};
    read_clock(CLOCK_MONOTONIC, &first);
    read_clock(CLOCK_MONOTONIC, &second);
    const Duration step = os::to_duration(second) - os::to_duration(first);
    if (step > 0ns && step <= kLongestReading) return read_clock;
  }
  return nullptr;
}

}  // namespace

bool is_dax(const os::File& file) {
  // The mapping is ours alone, so it goes where no other thread's layout can be disturbed.
  const Address scratch = address_of(os::map_private(kPageSize));
  const long result = file.map(scratch, kPageSize, PROT_READ, MAP_SHARED_VALIDATE | MAP_SYNC | MAP_FIXED, 0);
  os::unmap_private(at(scratch), kPageSize);
  return !os::failed(result);
}

bool wants_pmem(const os::File& file) {
  const char* forced = std::getenv("PMEM_IS_PMEM_FORCE");
  if (forced != nullptr && std::string_view(forced) == "1") return true;
  return (forced == nullptr || std::string_view(forced) != "0") && is_dax(file);
}

std::optional<Pmem> load_pmem() {
  void* library = os::load_library("libpmem.so.1");
  if (library == nullptr) return std::nullopt;
  const Pmem pmem{reinterpret_cast<decltype(&pmem_memcpy)>(os::find_symbol(library, "pmem_memcpy")),
                  reinterpret_cast<decltype(&pmem_drain)>(os::find_symbol(library, "pmem_drain")),
                  find_quick_clock()};
  if (pmem.copy == nullptr || pmem.drain == nullptr) return std::nullopt;
  return pmem;
}

}  // namespace nv::store
