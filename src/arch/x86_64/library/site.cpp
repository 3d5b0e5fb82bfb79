#include "arch/x86_64/library/site.h"

namespace nv::arch {
namespace {

constexpr uint8_t kLoadEax = 0xb8;
constexpr uint8_t kCompareEax = 0x3d;
constexpr uint8_t kRexW = 0x48;

// The length of a ModRM byte with its SIB byte and displacement.
size_t operand_size(const uint8_t* modrm) {
  const int mode = modrm[0] >> 6;
  const int base = modrm[0] & 7;
  if (mode == 3) return 1;
  const bool has_sib = base == 4;
  const bool absolute = mode == 0 && (has_sib ? (modrm[1] & 7) == 5 : base == 5);
  return 1 + (has_sib ? 1 : 0) + (mode == 1 ? 1 : mode == 2 || absolute ? 4 : 0);
}

// A mov between a register and a word on the stack, as before the calls that glibc 2.41 and later can cancel.
bool is_stack_move(const uint8_t* move) {
  constexpr uint8_t kHighRegister = 0x04;
  constexpr uint8_t kStore = 0x89;
  constexpr uint8_t kLoad = 0x8b;
  constexpr uint8_t kRegisterField = 0x38;
  constexpr uint8_t kSibAndByte = 0x44;
  constexpr uint8_t kStackPointer = 0x24;
  return (move[0] & ~kHighRegister) == kRexW && (move[1] == kStore || move[1] == kLoad) &&
         (move[2] & ~kRegisterField) == kSibAndByte && move[3] == kStackPointer;
}

// Code cannot be decoded backwards, so this rules out each way in which the five bytes of either mov can be
// the end of a longer instruction. A load or store through them is not one: it would have faulted, since
// their base register, rax, held the call's number.
bool starts_instruction(const uint8_t* load) {
  const uint8_t before = load[-1];
  const bool is_prefix = (before & 0xf0) == 0x40 || before == 0x66;
  const bool is_lea = before == 0x8d || load[-2] == 0x8d;
  const bool is_movabs = (load[-5] & 0xf8) == kRexW && (load[-4] & 0xf8) == kLoadEax;
  if (is_prefix || is_lea || is_movabs) return false;
  for (size_t distance = 1; distance <= 6; ++distance) {
    const uint8_t* opcode = load - distance;
    const bool takes_immediate = *opcode == 0xc7 || *opcode == 0x81 || *opcode == 0x69 || *opcode == 0xf7;
    if (takes_immediate && operand_size(opcode + 1) == distance) return false;
  }
  return true;
}

}  // namespace

SiteShape recognise_site(const uint8_t* site, long number) {
  const uint8_t* after = site + kSyscallSize;
  if (after[0] == kRexW && after[1] == kCompareEax)
    return SiteShape{Form::kCompare64, immediate_at(after + 2), 6};
  if (after[0] == kCompareEax) return SiteShape{Form::kCompare32, immediate_at(after + 1), 5};
  const uint8_t* load = site - kJumpSize;
  const bool loads_number = load[0] == kLoadEax && immediate_at(load + 1) == number;
  if ((loads_number || is_stack_move(load)) && starts_instruction(load)) return SiteShape{Form::kMove, 0, 0};
  return SiteShape{Form::kOverlap, 0, 0};
}

}  // namespace nv::arch
