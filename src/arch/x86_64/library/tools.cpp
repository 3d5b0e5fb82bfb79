#include "arch/tools.h"

#include <cstring>

namespace nv::arch {

// The rotations add up to nothing, and valgrind knows them as the mark of a request.
uint64_t ask_valgrind(uint64_t request, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  const uint64_t words[6] = {request, a, b, c, d, 0};
  uint64_t answer = 0;
  asm volatile("rol $3, %%rdi\n rol $13, %%rdi\n rol $61, %%rdi\n rol $51, %%rdi\n xchg %%rbx, %%rbx"
               : "+d"(answer)
               : "a"(&words)
               : "cc", "memory");
  return answer;
}

void divert_function(Address function, Address to) {
  constexpr uint8_t kJumpThroughNextWord[] = {0xff, 0x25, 0, 0, 0, 0};
  auto* code = reinterpret_cast<uint8_t*>(function);
  std::memcpy(code, &kJumpThroughNextWord, sizeof kJumpThroughNextWord);
  std::memcpy(code + sizeof kJumpThroughNextWord, &to, sizeof to);
}

}  // namespace nv::arch
