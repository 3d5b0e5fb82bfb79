/* Compresses dedup's chunks to raw DEFLATE (RFC 1951), so that any inflater can check the result. It matches
 * through hash chains and uses the fixed Huffman codes. Like zlib, it allocates and clears its tables for
 * each call. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* One window, so that no match is too far away. */
enum { DEFLATE_MAX_INPUT = 32768 };

/* A literal takes at most nine bits. */
static inline size_t deflate_bound(size_t length) { return length + length / 8 + 4; }

/* Returns the length of the output. */
size_t deflate_chunk(const uint8_t* input, size_t length, uint8_t* output);
