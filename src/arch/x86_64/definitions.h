// What x86-64 defines inline. Include arch/native.h for it. Another architecture defines the same names.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace nv::arch {

constexpr const char* kName = "x86-64";
constexpr uint16_t kElfMachine = 62;                   // EM_X86_64
constexpr uint32_t kAuditArch = 0xc000003e;            // AUDIT_ARCH_X86_64, as seccomp and SIGSYS report it.
constexpr long kRseqSignature = 0x53053053;            // RSEQ_SIG, which the headers of glibc 2.34 lack.
constexpr const char* kUnwinderPrefix = "_ULx86_64_";  // Of libunwind's functions.
constexpr size_t kSyscallSize = 2;                     // Of the instruction.
constexpr size_t kJumpSize = 5;
// What a function may use below the stack pointer.
constexpr size_t kRedZone = 128;

// The sets of vector instructions, narrowest first.
enum class Simd : uint8_t { kSse2, kAvx2, kAvx512 };
constexpr std::array<const char*, 3> kSimdNames = {"sse2", "avx2", "avx512"};
// The narrowest that the functions in arch::wide can use.
constexpr Simd kWideSimd = Simd::kAvx2;

[[gnu::always_inline]] inline long system_call(long number, long a = 0, long b = 0, long c = 0, long d = 0,
                                               long e = 0, long f = 0) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

// A counter that is cheap to read, and runs at a steady rate.
[[gnu::always_inline]] inline uint64_t cycles() { return __builtin_ia32_rdtsc(); }
// For each round of a spin.
[[gnu::always_inline]] inline void relax() { __builtin_ia32_pause(); }
// Takes the word's page for writing with a single fault, and changes nothing.
[[gnu::always_inline]] inline void touch_for_writing(uint64_t& word) {
  asm volatile("lock orq $0, %0" : "+m"(word) : : "cc", "memory");
}

[[gnu::always_inline]] inline Address current_stack_pointer() {
  Address pointer = 0;
  asm volatile("mov %%rsp, %0" : "=r"(pointer));
  return pointer;
}

// Stores the registers that unwinding needs, as they are in the calling function.
[[gnu::always_inline]] inline void capture_for_unwinding(ucontext_t& context) {
  greg_t* registers = context.uc_mcontext.gregs;
  asm volatile("lea 0(%%rip), %%rax\n mov %%rax, %0\n mov %%rsp, %1\n mov %%rbp, %2\n mov %%rbx, %3"
               : "=m"(registers[REG_RIP]), "=m"(registers[REG_RSP]), "=m"(registers[REG_RBP]),
                 "=m"(registers[REG_RBX])
               :
               : "rax");
}

// The rest is used through the functions of cpu.h, registers.h and gate.h.

struct CpuFeatures {
  uint64_t present;                        // A bit for each feature, as CPUID has them.
  uint64_t active;                         // Those that the kernel and GLIBC_TUNABLES allow.
  std::array<uint32_t, 4> vector_offsets;  // Of the AVX and AVX-512 registers, in what XSAVE writes.
};

struct CopiedRegisters {
  gregset_t general;
  std::byte float_state[416];
};

struct HiddenRegisters {
  alignas(16) std::byte float_state[512];
  Address thread_pointer;
  Address second_base;
};

enum class Form : uint8_t {
  kMove,       // A mov of five bytes; syscall. The jump replaces the mov, and the syscall stays valid.
  kCompare64,  // syscall; cmp $operand,%rax. The jump covers the cmp too, which the gate then does.
  kCompare32,  // The same with %eax.
  // Anything else. The jump replaces the syscall, and the three bytes after that, which stay as they are, are
  // the top of its displacement. So they decide where the stub must lie.
  kOverlap,
};

// Other layers use `gate`, `internal`, `replaced` and the functions.
struct Stub {
  uint8_t code[32];
  Address gate;  // 0 in a slot that is free.
  Address resume;
  int32_t operand;
  Form form;
  bool internal;  // The site is one of the C library's own, and not its syscall().
  std::array<uint8_t, kJumpSize> replaced;

  // Whether the patch covers the instruction after the system call too.
  bool covers_next() const { return form == Form::kCompare64 || form == Form::kCompare32; }
  Address site() const {
    return resume - kSyscallSize - (!covers_next() ? 0 : form == Form::kCompare64 ? 6 : 5);
  }
  Address jump() const { return form == Form::kMove ? site() - kJumpSize : site(); }
  bool operator==(const Stub&) const = default;
};

// These are used through stores.h.

template <size_t kRoom>
struct Code {
  std::array<uint8_t, kRoom> bytes;
  uint8_t size;

  std::span<const uint8_t> all() const { return {bytes.data(), size}; }
};
constexpr size_t kLongestInstruction = 15;
constexpr uint8_t kBreakpoint = 0xcc;
constexpr uint8_t kFaultingByte = 0xf4;  // hlt

struct StoreShape {
  uint32_t size : 7;          // In bytes, up to 64. Of a string: that of one element.
  uint32_t element_bits : 2;  // Of a masked store: the size of an element, as a power of two.
  uint32_t is_masked : 1;
  uint32_t is_atomic : 1;
  uint32_t is_string : 1;
  uint32_t copies_string : 1;
  uint32_t has_bit_number : 1;  // In a register, which leads to another word than the operand.
  uint32_t unused : 2;
  uint32_t site : 16;  // The number that its stub was made with.
};

// Other layers use `original` and `shape`.
struct Store {
  Code<kLongestInstruction> original;
  Code<kLongestInstruction> redirected;  // The same, with its address in `scratch`.
  Code<8> load_address;                  // Into rdi.
  Code<5> load_extra;                    // Into rdx.
  uint8_t scratch;                       // The number of a register that the instruction does not use.
  StoreShape shape;
};

// Other layers use `site`, `number` and original().
struct StoreStub {
  // Offsets in the code, from which on each holds.
  struct Marks {
    uint8_t has_frame;
    uint8_t has_address;
    uint8_t has_flags;
    uint8_t untracked_store;
    uint8_t untracked_end;
    uint8_t tracked;
    uint8_t has_arguments;
    uint8_t has_answer;
    uint8_t store;
    uint8_t has_stored;
    uint8_t has_own_pointer;
    uint8_t is_done;
    uint8_t end;
  };

  std::array<uint8_t, 216> code;
  Address note;
  Address review;
  Address site;
  uint16_t number;
  uint8_t scratch;
  Marks marks;

  std::span<const uint8_t> original() const {
    return {&code[marks.untracked_store], &code[marks.untracked_end]};
  }
};
static_assert(sizeof(StoreStub) == 256);

}  // namespace nv::arch

// Defines the global function `name`, which goes where the arch::LazyFunction `entry` says; see jumps.h.
#define NV_LAZY_FUNCTION(name, entry)                                                             \
  asm(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name ":\nlea " #entry \
      "(%rip), %r11\njmp nv_jump_lazily\n.popsection")
