#include "deflate.h"

#include "../common/bench.h"

enum { HASH_BITS = 15, MIN_MATCH = 3, MAX_MATCH = 258, MAX_CHAIN = 128 };
enum { END_OF_BLOCK = 256, FIRST_LENGTH_SYMBOL = 257, MAX_MATCH_SYMBOL = 285, LAST_FIXED_BLOCK = 3 };

/* Positions count from 1, so that 0 ends a chain. */
struct chains {
  uint16_t latest[1 << HASH_BITS], earlier[DEFLATE_MAX_INPUT];
};

struct match {
  unsigned length, distance;
};

struct bit_writer {
  uint8_t* next;
  uint32_t pending;
  int count;
};

static void put_bits(struct bit_writer* writer, uint32_t bits, int count) {
  writer->pending |= bits << writer->count;
  for (writer->count += count; writer->count >= 8; writer->count -= 8) {
    *writer->next++ = writer->pending;
    writer->pending >>= 8;
  }
}

/* Huffman codes go highest bit first, unlike every other field. */
static void put_code(struct bit_writer* writer, uint32_t code, int count) {
  code = (code & 0x5555) << 1 | (code >> 1 & 0x5555);
  code = (code & 0x3333) << 2 | (code >> 2 & 0x3333);
  code = (code & 0x0f0f) << 4 | (code >> 4 & 0x0f0f);
  put_bits(writer, __builtin_bswap16(code) >> (16 - count), count);
}

static void put_symbol(struct bit_writer* writer, unsigned symbol) {
  if (symbol < 144) {
    put_code(writer, 0x30 + symbol, 8);
  } else if (symbol < 256) {
    put_code(writer, 0x190 + symbol - 144, 9);
  } else if (symbol < 280) {
    put_code(writer, symbol - 256, 7);
  } else {
    put_code(writer, 0xc0 + symbol - 280, 8);
  }
}

/* A symbol gives a value's magnitude and its first few bits. The rest follow as they are. */
static int bits_beyond(unsigned value, int leading) {
  return value >> leading ? 32 - __builtin_clz(value) - leading : 0;
}

static void put_match(struct bit_writer* writer, struct match match) {
  if (match.length == MAX_MATCH) {
    put_symbol(writer, MAX_MATCH_SYMBOL);
  } else {
    unsigned length = match.length - MIN_MATCH;
    int extra = bits_beyond(length, 3);
    put_symbol(writer, FIRST_LENGTH_SYMBOL + 4 * extra + (length >> extra));
    put_bits(writer, length % (1U << extra), extra);
  }
  unsigned distance = match.distance - 1;
  int extra = bits_beyond(distance, 2);
  put_code(writer, 2 * extra + (distance >> extra), 5);
  put_bits(writer, distance % (1U << extra), extra);
}

static void remember(struct chains* chains, const uint8_t* input, size_t length, size_t at) {
  chains->earlier[at] = 0;
  if (at + MIN_MATCH > length) return;
  uint32_t hash = (input[at] | input[at + 1] << 8 | input[at + 2] << 16) * 0x9e3779b1U >> (32 - HASH_BITS);
  chains->earlier[at] = chains->latest[hash];
  chains->latest[hash] = at + 1;
}

static struct match longest_match(const struct chains* chains, const uint8_t* input, size_t length,
                                  size_t at) {
  struct match best = {0, 0};
  unsigned limit = length - at < MAX_MATCH ? length - at : MAX_MATCH, position = chains->earlier[at];
  for (int step = 0; position && step < MAX_CHAIN && best.length < limit; step++) {
    size_t from = position - 1;
    unsigned same = 0;
    while (same < limit && input[from + same] == input[at + same]) same++;
    if (same > best.length) best = (struct match){same, at - from};
    position = chains->earlier[from];
  }
  return best;
}

size_t deflate_chunk(const uint8_t* input, size_t length, uint8_t* output) {
  struct chains* chains = allocate(1, sizeof *chains);
  memset(chains->latest, 0, sizeof chains->latest);
  struct bit_writer writer = {output, 0, 0};
  put_bits(&writer, LAST_FIXED_BLOCK, 3);
  for (size_t at = 0; at < length; at++) {
    remember(chains, input, length, at);
    struct match match = longest_match(chains, input, length, at);
    if (match.length < MIN_MATCH) {
      put_symbol(&writer, input[at]);
      continue;
    }
    put_match(&writer, match);
    for (unsigned i = 1; i < match.length; i++) remember(chains, input, length, ++at);
  }
  put_symbol(&writer, END_OF_BLOCK);
  put_bits(&writer, 0, (8 - writer.count) % 8);
  free(chains);
  return writer.next - output;
}
