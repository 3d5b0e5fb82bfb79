// Telling where an instruction writes, and rewriting it to take that address from a register.
#include <Zydis/Zydis.h>

#include <bit>

#include "arch/stores.h"
#include "arch/x86_64/library/assembler.h"
#include "arch/x86_64/library/layout.h"

namespace nv::arch {
namespace {

using Operands = std::span<const ZydisDecodedOperand>;

// Its structures change with each minor version, and so does its name.
static_assert(ZYDIS_VERSION_MAJOR(ZYDIS_VERSION) == 4 && ZYDIS_VERSION_MINOR(ZYDIS_VERSION) < 10);
constexpr auto kLibraryName = [] {
  auto name = std::to_array("libZydis.so.4.0");
  name[name.size() - 2] += ZYDIS_VERSION_MINOR(ZYDIS_VERSION);
  return name;
}();

bool is_written_memory(const ZydisDecodedOperand& operand) {
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY &&
         (operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

bool is_among(const ZydisDecodedInstruction& instruction, std::initializer_list<ZydisMnemonic> mnemonics) {
  return std::ranges::count(mnemonics, instruction.mnemonic) != 0;
}

bool is_general(ZydisRegister name) { return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15; }

bool uses_rdi(const ZydisDecodedOperand& operand) {
  constexpr ZydisRegister kNames[] = {ZYDIS_REGISTER_DIL, ZYDIS_REGISTER_DI, ZYDIS_REGISTER_EDI,
                                      ZYDIS_REGISTER_RDI};
  return operand.type == ZYDIS_OPERAND_TYPE_REGISTER && std::ranges::count(kNames, operand.reg.value) != 0;
}

// The stub's frame moves the stack pointer.
bool uses_stack_pointer(const ZydisDecodedOperand& operand) {
  constexpr ZydisRegister kNames[] = {ZYDIS_REGISTER_SPL, ZYDIS_REGISTER_SP, ZYDIS_REGISTER_ESP,
                                      ZYDIS_REGISTER_RSP};
  return operand.type == ZYDIS_OPERAND_TYPE_MEMORY ? operand.mem.base == ZYDIS_REGISTER_RSP
                                                   : operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
                                                         std::ranges::count(kNames, operand.reg.value) != 0;
}

template <size_t kRoom, class Write>
void assemble(Code<kRoom>& code, Write write) {
  Assembler out(code.bytes.data());
  write(out);
  code.size = static_cast<uint8_t>(out.size());
}

// lea displacement(base,index,scale),%rdi
void load_address(Assembler& out, const ZydisDecodedOperandMem& memory) {
  constexpr int kNoBase = 5;
  const bool has_base = memory.base != ZYDIS_REGISTER_NONE;
  const bool has_index = memory.index != ZYDIS_REGISTER_NONE;
  const int base = has_base ? memory.base - ZYDIS_REGISTER_RAX : kNoBase;
  const int index = has_index ? memory.index - ZYDIS_REGISTER_RAX : kRsp;
  const int scale = has_index ? std::countr_zero(memory.scale) : 0;
  out.bytes(0x48 | index >> 3 << 1 | base >> 3, 0x8d, (has_base ? 0x84 : 0x04) | kRdi << 3,
            scale << 6 | (index & 7) << 3 | (base & 7));
  out.word(memory.disp.value);
}

// The bits that extend the base and the index are cleared, which VEX and EVEX write as ones.
void redirect(Store& store, const ZydisDecodedInstruction& instruction) {
  const ZydisDecodedInstructionRaw& raw = instruction.raw;
  const bool has_sib = (instruction.attributes & ZYDIS_ATTRIB_HAS_SIB) != 0;
  assemble(store.redirected, [&](Assembler& out) {
    out.copy(store.original.all().first(raw.modrm.offset));
    out.bytes(raw.modrm.reg << 3 | store.scratch);
    out.copy(store.original.all().subspan(raw.modrm.offset + 1 + (has_sib ? 1 : 0) + raw.disp.size / 8));
  });
  auto& bytes = store.redirected.bytes;
  if (instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
    bytes[raw.evex.offset + 1] |= 0x60;
  } else if (instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
    if (raw.vex.size == 3) bytes[raw.vex.offset + 1] |= 0x60;
  } else if ((instruction.attributes & ZYDIS_ATTRIB_HAS_REX) != 0) {
    bytes[raw.rex.offset] &= ~3;
  }
}

void load_mask(Store& store, const ZydisDecodedInstruction& instruction, Operands operands) {
  const bool has_wide_lanes = is_among(instruction, {ZYDIS_MNEMONIC_VMASKMOVPD, ZYDIS_MNEMONIC_VPMASKMOVQ});
  size_t element = 0;
  if (has_wide_lanes || is_among(instruction, {ZYDIS_MNEMONIC_VMASKMOVPS, ZYDIS_MNEMONIC_VPMASKMOVD})) {
    element = has_wide_lanes ? 8 : 4;
    const bool is_ymm = store.shape.size == 32;
    const int mask = operands[1].reg.value - (is_ymm ? ZYDIS_REGISTER_YMM0 : ZYDIS_REGISTER_XMM0);
    assemble(store.load_extra, [&](Assembler& out) {  // vmovmskps or vmovmskpd
      out.bytes(0xc4, mask < 8 ? 0xe1 : 0xc1, 0x78 | (is_ymm ? 4 : 0) | (has_wide_lanes ? 1 : 0), 0x50,
                0xc0 | kRdx << 3 | (mask & 7));
    });
  } else if (const ZydisRegister mask = instruction.avx.mask.reg;
             mask > ZYDIS_REGISTER_K0 && mask <= ZYDIS_REGISTER_K7) {
    element = operands[0].element_size / 8;
    assemble(store.load_extra,
             [&](Assembler& out) {  // kmovq needs AVX512BW, as so many elements do; or kmovw
               store.shape.size / element > 16 ? out.bytes(0xc4, 0xe1, 0xfb) : out.bytes(0xc5, 0xf8);
               out.bytes(0x93, 0xc0 | kRdx << 3 | (mask - ZYDIS_REGISTER_K0));
             });
  }
  store.shape.is_masked = element != 0 ? 1 : 0;
  store.shape.element_bits = element != 0 ? std::countr_zero(element) : 0;
}

// By then the stub has changed rax and rdi, and has them in its frame.
void load_bit_number(Store& store, const ZydisDecodedInstruction& instruction, Operands operands) {
  if (!is_among(instruction, {ZYDIS_MNEMONIC_BTS, ZYDIS_MNEMONIC_BTR, ZYDIS_MNEMONIC_BTC}) ||
      operands[1].type != ZYDIS_OPERAND_TYPE_REGISTER) {
    return;
  }
  store.shape.has_bit_number = 1;
  const int source = instruction.raw.rex.R << 3 | instruction.raw.modrm.reg;
  assemble(store.load_extra, [&](Assembler& out) {
    if (source != kRax && source != kRdi)
      return out.bytes(0x48 | source >> 3, 0x8b, 0xc0 | kRdx << 3 | (source & 7));
    out.bytes(0x48, 0x8b, 0x44 | kRdx << 3, 0x24, source == kRax ? NV_STORE_RAX : NV_STORE_RDI);
  });
}

// A string instruction runs as it is, with rdi moved for its duration.
void describe_string(Store& store, const ZydisDecodedInstruction& instruction, Operands operands) {
  constexpr auto kRepeats = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
  store.shape.is_string = 1;
  store.shape.copies_string = operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY ? 1 : 0;
  store.redirected = store.original;
  store.scratch = kRdx;
  assemble(store.load_extra, [&](Assembler& out) {
    if ((instruction.attributes & kRepeats) != 0) return out.bytes(0x48, 0x89, 0xca);  // mov %rcx,%rdx
    out.bytes(0xba);                                                                   // mov $1,%edx
    out.word(1);
  });
}

bool has_plain_operand(const ZydisDecodedInstruction& instruction, const ZydisDecodedOperand& target) {
  const auto is_usable = [](ZydisRegister name) { return name == ZYDIS_REGISTER_NONE || is_general(name); };
  const bool has_known_encoding = instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
                                  instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ||
                                  instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
  return has_known_encoding && target.encoding == ZYDIS_OPERAND_ENCODING_MODRM_RM &&
         target.mem.type == ZYDIS_MEMOP_TYPE_MEM && is_usable(target.mem.base) && is_usable(target.mem.index);
}

}  // namespace

const char* const kDecoderLibrary = kLibraryName.data();
const std::array<const char*, 2> kDecoderFunctions = {"ZydisDecoderInit", "ZydisDecoderDecodeFull"};

std::optional<Store> decode_store(const Decoder& decoder, std::span<const uint8_t> code) {
  ZydisDecoder state;
  ZydisDecodedInstruction instruction;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> all;
  reinterpret_cast<decltype(&ZydisDecoderInit)>(decoder[0])(&state, ZYDIS_MACHINE_MODE_LONG_64,
                                                            ZYDIS_STACK_WIDTH_64);
  if (!ZYAN_SUCCESS(reinterpret_cast<decltype(&ZydisDecoderDecodeFull)>(decoder[1])(
          &state, code.data(), code.size(), &instruction, all.data()))) {
    return std::nullopt;
  }
  const Operands operands(all.data(), instruction.operand_count);
  const auto target = std::ranges::find_if(operands, is_written_memory);
  constexpr auto kHasOwnBase = ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS;
  if (std::ranges::count_if(operands, is_written_memory) != 1 || target->size == 0 || target->size > 512 ||
      instruction.address_width != 64 || (instruction.attributes & kHasOwnBase) != 0 ||
      std::ranges::any_of(operands, uses_stack_pointer) ||
      instruction.meta.category == ZYDIS_CATEGORY_COMPRESS) {
    return std::nullopt;
  }
  Store store{};
  assemble(store.original, [&](Assembler& out) { out.copy(code.first(instruction.length)); });
  store.shape.size = target->size / 8;
  if (instruction.meta.category == ZYDIS_CATEGORY_STRINGOP) {
    describe_string(store, instruction, operands);
    return store;
  }
  if (!has_plain_operand(instruction, *target)) return std::nullopt;
  const bool is_locked = (instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0;
  store.shape.is_atomic = is_locked || instruction.mnemonic == ZYDIS_MNEMONIC_XCHG ? 1 : 0;
  store.scratch = std::ranges::any_of(operands, uses_rdi) ? kRsi : kRdi;
  assemble(store.load_address, [&](Assembler& out) { load_address(out, target->mem); });
  redirect(store, instruction);
  load_mask(store, instruction, operands);
  load_bit_number(store, instruction, operands);
  return store;
}

}  // namespace nv::arch
