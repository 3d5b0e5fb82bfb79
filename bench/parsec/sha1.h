/* SHA-1, as a fingerprint for dedup's chunks. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct fingerprint {
  uint32_t words[5];
};

struct fingerprint sha1(const uint8_t* bytes, size_t length);
