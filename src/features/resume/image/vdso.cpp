#include "features/resume/image/vdso.h"

#include <elf.h>

#include "arch/gate.h"
#include "features/resume/threads/clock_shift.h"
#include "os/files/maps_line.h"
#include "os/loading/loaded_object.h"
#include "process/memory/address_space.h"
#include "process/memory/change.h"
#include "process/self.h"

namespace nv::resume {
namespace {

using VdsoFunction = long (*)(long, long, long);

struct Forwarded {
  const char* name;
  long call;
};

constexpr Forwarded kForwarded[] = {{"__vdso_clock_gettime", SYS_clock_gettime},
                                    {"__vdso_clock_getres", SYS_clock_getres},
                                    {"__vdso_gettimeofday", SYS_gettimeofday},
                                    {"__vdso_time", SYS_time},
                                    {"__vdso_getcpu", SYS_getcpu},
                                    {"__vdso_getrandom", SYS_getrandom}};

struct Vdsos {
  Vdso first;
  Vdso present;
  std::array<VdsoFunction, std::size(kForwarded)> real_functions;
};
NV_SHARED_STATE(Vdsos, vdsos, /*fork=*/os::kKept, /*resume=*/os::kKept);

// They take the place of the section headers, which come last.
Address trampolines_of(size_t index) {
  return vdsos.first.image.end - sizeof(arch::Trampolines) * (index + 1);
}

Address find_function(ByteRange image, const char* name) {
  if (image.empty()) return 0;
  link_map map{};
  map.l_addr = image.begin;
  for (const Elf64_Phdr& segment : os::LoadedObject(map).segments()) {
    if (segment.p_type == PT_DYNAMIC) map.l_ld = at<Elf64_Dyn>(image.begin + segment.p_offset);
  }
  return os::LoadedObject(map).locate(name);
}

// No thread pauses in here, since neither the real function nor the shift would be the same afterwards.
template <size_t kIndex>
long forward(long a, long b, long c) {
  const process::RuntimeScope scope;
  constexpr long kCall = kForwarded[kIndex].call;
  // The state that the C library keeps for getrandom is the old kernel's.
  const VdsoFunction real = kCall == SYS_getrandom ? nullptr : vdsos.real_functions[kIndex];
  const long result = real != nullptr ? real(a, b, c) : os::sys(kCall, a, b, c);
  if (kCall != SYS_clock_gettime || static_cast<int>(result) != 0) return result;
  const Duration shift = shift_of(static_cast<clockid_t>(a));
  if (shift != 0ns) *at<timespec>(b) = os::to_timespec(os::to_duration(*at<timespec>(b)) + shift);
  return 0;
}

// The kernel would not know the id in a thread's CPU clock. The copy's own system call goes through the gate.
template <size_t kIndex>
long forward_clock(long clock, long time, long /*unused*/) {
  const auto through_gate =
      reinterpret_cast<VdsoFunction>(trampolines_of(kIndex) + offsetof(arch::Trampolines, to_kernel));
  const auto id = static_cast<clockid_t>(clock);
  const bool counts_cpu = id < 0 || id == CLOCK_PROCESS_CPUTIME_ID || id == CLOCK_THREAD_CPUTIME_ID;
  return counts_cpu ? through_gate(clock, time, 0) : forward<kIndex>(clock, time, 0);
}

constexpr VdsoFunction kForwarders[] = {forward_clock<0>, forward_clock<1>, forward<2>,
                                        forward<3>,       forward<4>,       forward<5>};

void redirect_copy() {
  for (size_t i = 0; i < std::size(kForwarded); ++i) {
    const Address function = find_function(vdsos.first.image, kForwarded[i].name);
    if (function == 0) continue;
    const arch::Trampolines code = arch::make_trampolines(address_of(kForwarders[i]), kForwarded[i].call);
    const arch::Jump jump = arch::make_jump(function, trampolines_of(i));
    process::write_code(trampolines_of(i), &code, sizeof code);
    process::write_code(function, &jump, sizeof jump);
  }
}

}  // namespace

Vdso Vdso::find() {
  Vdso found{};
  os::MapsReader maps("/proc/self/maps");
  while (const std::optional<os::MapsLine> line = maps.next()) {
    if (!line->is_vdso()) continue;
    found.pages = {found.pages.empty() ? line->range.begin : found.pages.begin, line->range.end};
    if (line->path == "[vdso]") found.image = line->range;
  }
  return found;
}

// Its data stay zeros. Code that a signal handler had interrupted in there then falls back on a system call.
void copy_vdso() {
  vdsos.first = vdsos.present = Vdso::find();
  process::write_code(vdsos.first.image.begin, at(vdsos.first.image.begin), vdsos.first.image.size());
  redirect_copy();
}

ByteRange first_vdso() { return vdsos.first.pages; }

void follow_vdso(const Vdso& real) {
  using process::Backing;
  if (!vdsos.present.pages.empty()) process::mappings.put({vdsos.present.pages});
  if (!vdsos.first.pages.empty()) {
    process::Mapping copy{vdsos.first.pages, Backing::kMemfd, PROT_READ | PROT_EXEC};
    copy.offset = vdsos.first.pages.begin;
    process::mappings.put(copy);
  }
  vdsos.present = real;
  if (!real.pages.empty()) process::mappings.put({real.pages, Backing::kInherited, PROT_READ | PROT_EXEC});
  for (size_t i = 0; i < std::size(kForwarded); ++i)
    vdsos.real_functions[i] = reinterpret_cast<VdsoFunction>(find_function(real.image, kForwarded[i].name));
}

bool is_in_vdso(Address code) { return vdsos.present.image.contains(code); }

}  // namespace nv::resume
