// The instructions of stubs, and of the jumps to them.
#include <algorithm>
#include <cstring>
#include <span>

#include "arch/gate.h"
#include "arch/x86_64/library/assembler.h"
#include "arch/x86_64/library/layout.h"
#include "arch/x86_64/library/site.h"

extern "C" [[gnu::visibility("hidden")]] const char nv_gate_entry[];

namespace nv::arch {
namespace {

// One-byte instructions that fault in user mode: hlt, cli, sti, and port input and output. The second byte of
// a jump's displacement must be one, since a cmp may have begun there. It has a given value at four places in
// each 64 KiB.
constexpr uint8_t kPrivileged[] = {0xf4, 0xfa, 0xfb, 0xec, 0xed, 0xee, 0xef};

}  // namespace

Jump make_jump(Address from, Address to) {
  Jump jump{kJump};
  Assembler(&jump[1]).word(static_cast<long>(to - (from + kJumpSize)));
  return jump;
}

Address target_of(const Jump& jump, Address from) {
  return jump[0] == kJump ? from + kJumpSize + immediate_at(&jump[1]) : 0;
}

Address patch_around(Address fault) { return fault - kSyscallSize; }

Stub plan_stub(Address site, long number, bool internal) {
  const SiteShape shape = recognise_site(reinterpret_cast<const uint8_t*>(site), number);
  Stub stub{{},
            address_of(nv_gate_entry),
            site + kSyscallSize + shape.size_after,
            shape.operand,
            shape.form,
            internal,
            {}};
  std::memcpy(stub.replaced.data(), reinterpret_cast<const void*>(stub.jump()), kJumpSize);
  return stub;
}

// What the jump can reach by the first byte of its displacement alone.
std::optional<Address> fixed_room_of(const Stub& stub) {
  if (stub.form != Form::kOverlap) return std::nullopt;
  return stub.jump() + kJumpSize + (immediate_at(&stub.replaced[1]) & ~0xff);
}

bool is_within_reach(Address area, Address site) {
  constexpr size_t kReach = size_t{1536} << 20;
  return std::max(area, site) - std::min(area, site) < kReach;
}

bool assemble_stub(Stub& stub, Address address) {
  if (stub.form != Form::kOverlap && std::ranges::count(kPrivileged, make_jump(stub.jump(), address)[2]) == 0)
    return false;
  Assembler out(stub.code);
  if (stub.form == Form::kMove) {
    out.copy(stub.replaced);
  } else {
    out.bytes(0x0f, 0x1f, 0x44, 0x00, 0x00);  // nop
  }
  out.bytes(0x4c, 0x8d, 0x1d);  // lea stub(%rip),%r11
  out.word(-12);
  out.bytes(0xff, 0x25);  // jmp *gate(%rip)
  out.word(offsetof(Stub, gate) - NV_STUB_TAIL);
  // The tail: the original instructions, for calls that must trap and for vfork children.
  out.bytes(0x0f, 0x05, stub.form == Form::kCompare32 ? 0x90 : 0x48, 0x3d);
  out.word(stub.operand);
  out.copy(make_jump(address + NV_STUB_TAIL + 8, stub.resume));
  return true;
}

Trampolines make_trampolines(Address target, long number) {
  Trampolines code{{0xff, 0x25},                           // jmp *target(%rip)
                   {0xb8, 0, 0, 0, 0, 0x0f, 0x05, 0xc3}};  // mov $number,%eax; syscall; ret
  std::memcpy(&code.to_target[6], &target, sizeof target);
  Assembler(&code.to_kernel[1]).word(number);
  return code;
}

}  // namespace nv::arch
