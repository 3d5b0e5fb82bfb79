/* Made-up words, for inputs that have the statistics of text. */
#pragma once

#include <stddef.h>

#include "random.h"

enum { MAX_WORD = 16 };

/* Spells a number's word in lower case, with no terminator, and returns its length. Small numbers get short
 * words. */
static inline size_t spell_word(uint32_t number, char* word) {
  static const char consonants[] = "tnshrdlcmwfgpbvk", vowels[] = "eaoieaou";
  uint64_t bits = scramble(number + 1);
  size_t length = 2 + (32 - __builtin_clz(number | 1)) / 3 + bits % 4;
  for (size_t i = 0; i < length; i++) {
    bits >>= 4;
    word[i] = i % 2 ? vowels[bits % 8] : consonants[bits % 16];
  }
  return length;
}

/* Fills text with lines of words from a vocabulary of 2^bits, and ends it with a newline. */
static inline void fill_with_prose(struct random* random, int bits, char* text, size_t length) {
  size_t at = 0;
  while (at + MAX_WORD + 2 < length) {
    at += spell_word(random_rank(random, bits), text + at);
    uint32_t ending = random_below(random, 12);
    if (ending < 2) text[at++] = ".,"[ending];
    text[at++] = ending == 0 ? '\n' : ' ';
  }
  while (at < length) text[at++] = '\n';
}
