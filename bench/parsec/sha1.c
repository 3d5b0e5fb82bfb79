#include "sha1.h"

#include <endian.h>
#include <string.h>

enum { BLOCK = 64, ROUNDS = 80 };

static uint32_t rotate(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

static uint32_t round_term(int round, uint32_t b, uint32_t c, uint32_t d) {
  switch (round / 20) {
    case 0: return (d ^ (b & (c ^ d))) + 0x5a827999;
    case 1: return (b ^ c ^ d) + 0x6ed9eba1;
    case 2: return ((b & c) | (d & (b | c))) + 0x8f1bbcdc;
    default: return (b ^ c ^ d) + 0xca62c1d6;
  }
}

static void absorb(uint32_t state[5], const uint8_t* block) {
  uint32_t w[16], a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
  memcpy(w, block, BLOCK);
  /* Unrolled, the switch and the indices fold away, and the speed is near a library's portable code. */
#pragma GCC unroll 80
  for (int i = 0; i < ROUNDS; i++) {
    uint32_t* word = &w[i % 16];
    *word = i < 16 ? be32toh(*word) : rotate(w[(i + 13) % 16] ^ w[(i + 8) % 16] ^ w[(i + 2) % 16] ^ *word, 1);
    uint32_t next = rotate(a, 5) + round_term(i, b, c, d) + e + *word;
    e = d;
    d = c;
    c = rotate(b, 30);
    b = a;
    a = next;
  }
  const uint32_t result[5] = {a, b, c, d, e};
  for (int i = 0; i < 5; i++) state[i] += result[i];
}

struct fingerprint sha1(const uint8_t* bytes, size_t length) {
  struct fingerprint state = {{0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
  size_t rest = length % BLOCK;
  for (size_t at = 0; at < length - rest; at += BLOCK) absorb(state.words, bytes + at);

  uint8_t tail[2 * BLOCK] = {0};
  uint64_t bits = htobe64(length * 8);
  size_t padded = rest + sizeof bits < BLOCK ? BLOCK : 2 * BLOCK;
  memcpy(tail, bytes + length - rest, rest);
  tail[rest] = 0x80;
  memcpy(tail + padded - sizeof bits, &bits, sizeof bits);
  for (size_t at = 0; at < padded; at += BLOCK) absorb(state.words, tail + at);
  return state;
}
