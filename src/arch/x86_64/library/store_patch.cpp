// The jumps from stores to their stubs.
#include <atomic>

#include "arch/gate.h"
#include "arch/stores.h"
#include "arch/x86_64/library/assembler.h"

namespace nv::arch {
namespace {

// It names a segment, and so means nothing to a jump.
constexpr uint8_t kIdlePrefix = 0x2e;
constexpr size_t kReach = size_t{1536} << 20;
constexpr size_t kCacheLine = 64;

}  // namespace

// The lowest byte of the displacement must be ours to choose.
size_t count_patch_forms(size_t length) { return length >= kJumpSize ? 1 : length - 1; }

StubWindow window_near(Address site) {
  const Address begin = site - std::min(site, kReach);
  return {begin, site + kReach - begin};
}

StubWindow window_of_patch(Address site, size_t length, size_t form, const PatchBytes& code) {
  if (length >= kJumpSize) return window_near(site);
  PatchBytes lowest = code;
  std::fill(&lowest[form + 1], &lowest[length], 0);
  return {target_of_patch(site, form, lowest), size_t{1} << 8 * (length - form - 1)};
}

PatchBytes make_patch(Address site, size_t form, Address stub) {
  PatchBytes patch{};
  std::ranges::copy(make_jump(site + form, stub), std::fill_n(patch.begin(), form, kIdlePrefix));
  return patch;
}

Address target_of_patch(Address site, size_t form, const PatchBytes& code) {
  Jump jump{kJump};
  std::copy_n(&code[form + 1], kJumpSize - 1, &jump[1]);
  return target_of(jump, site + form);
}

bool can_change_running_code(Address site) { return (site + 1) % kCacheLine != 0; }

// The first two bytes change together, and meanwhile are a jump to themselves.
void change_code(Address site, std::span<const uint8_t> bytes) {
  const auto set_start = [&](uint16_t start) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    asm volatile("movw %w1, (%0)" : : "r"(site), "r"(start) : "memory");
    std::atomic_thread_fence(std::memory_order_seq_cst);
  };
  auto* code = reinterpret_cast<volatile uint8_t*>(site);
  set_start(0xfeeb);
  for (size_t i = 2; i < bytes.size(); ++i) code[i] = bytes[i];
  set_start(bytes[0] | bytes[1] << 8);
}

}  // namespace nv::arch
