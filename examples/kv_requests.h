/* The half of kv.c that handles text: parsing, checksums and encoding. None of it needs the pool. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { KEY_MAX = 31, VALUE_MAX = 1024 };

struct value {
  uint32_t size, checksum;
  unsigned char bytes[VALUE_MAX];
};

struct request {
  enum { INVALID, SET, GET, DEL } verb;
  bool found;
  char key[KEY_MAX + 1];
  struct value value;
};

static inline uint32_t crc32_of(const void* bytes, size_t size) {
  static uint32_t table[256];
  for (uint32_t byte = 0; table[255] == 0; byte++) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; bit++) table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0xedb88320;
  }
  uint32_t crc = ~0U;
  for (size_t i = 0; i < size; i++) crc = crc >> 8 ^ table[(crc ^ ((const unsigned char*)bytes)[i]) & 255];
  return ~crc;
}

static inline void parse_request(const char* line, struct request* request) {
  request->verb = INVALID;
  if (strcspn(line, " ") != 3 || line[3] != ' ') return;
  const char* key = line + 4;
  const size_t key_size = strcspn(key, " \n");
  const char* value = key + key_size + (key[key_size] == ' ');
  const size_t size = strcspn(value, "\n");
  if (key_size == 0 || key_size > KEY_MAX || size > VALUE_MAX) return;
  memset(request->key, 0, sizeof request->key);
  memcpy(request->key, key, key_size);
  memcpy(request->value.bytes, value, size);
  request->value.size = size;
  request->value.checksum = crc32_of(value, size);
  if (memcmp(line, "set", 3) == 0) request->verb = SET;
  if (memcmp(line, "get", 3) == 0 && size == 0) request->verb = GET;
  if (memcmp(line, "del", 3) == 0 && size == 0) request->verb = DEL;
}

static inline size_t read_requests(FILE* in, struct request* batch, size_t most) {
  static char* line;
  static size_t room;
  size_t count = 0;
  while (count < most && getline(&line, &room, in) > 0) parse_request(line, &batch[count++]);
  return count;
}

static inline void write_value(FILE* out, const struct value* value) {
  static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  char text[(VALUE_MAX + 2) / 3 * 4];
  char* next = text;
  for (uint32_t at = 0; at < value->size; at += 3) {
    const unsigned char* bytes = &value->bytes[at];
    const uint32_t left = value->size - at;
    const uint32_t bits = bytes[0] << 16 | (left > 1 ? bytes[1] << 8 : 0) | (left > 2 ? bytes[2] : 0);
    *next++ = DIGITS[bits >> 18];
    *next++ = DIGITS[bits >> 12 & 63];
    *next++ = left > 1 ? DIGITS[bits >> 6 & 63] : '=';
    *next++ = left > 2 ? DIGITS[bits & 63] : '=';
  }
  fprintf(out, "value %08x %.*s\n", value->checksum, (int)(next - text), text);
}

static inline void write_replies(FILE* out, const struct request* batch, size_t count) {
  for (const struct request* request = batch; request < batch + count; request++) {
    if (request->verb == INVALID) {
      fputs("invalid\n", out);
    } else if (request->verb == SET) {
      fputs("stored\n", out);
    } else if (!request->found) {
      fputs("missing\n", out);
    } else if (request->verb == DEL) {
      fputs("deleted\n", out);
    } else if (crc32_of(request->value.bytes, request->value.size) != request->value.checksum) {
      fputs("damaged\n", out);
    } else {
      write_value(out, &request->value);
    }
  }
  fflush(out);
}
