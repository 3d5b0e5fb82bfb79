// The memory and string functions, with the forms that compilers and _FORTIFY_SOURCE turn them into.
#include "features/checked/linked/library.h"

using namespace nv::checked;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

using Text = const char*;
using Bytes = const void*;

[[gnu::always_inline]] inline void copies(void* to, Bytes from, size_t size) {
  reads(from, size), writes(to, size);
}
void copies_string(char* to, Text from) {
  if (persists(to) || persists(from)) writes(to, reads_string(from) + 1);
}
void copies_padded(char* to, Text from, size_t size) { reads_text(from, size), writes(to, size); }
void appends(char* to, Text from, size_t limit = SIZE_MAX) {
  if (persists(to) || persists(from)) writes(to + reads_string(to), reads_string(from, limit) + 1);
}

// A comparison may stop at the first difference, so neither string needs its terminator.
void compares(Text a, Text b, size_t limit, bool folds_case) {
  if (limit == 0 || !(persists(a) || persists(b))) return;
  reads(a, 1), reads(b, 1);
  const auto fold = [=](char c) { return folds_case && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  size_t last = 0;
  while (last + 1 < limit && a[last] != '\0' && fold(a[last]) == fold(b[last])) ++last;
  reads(a, last + 1), reads(b, last + 1);
}

// A search has read up to what it found, or else everything.
char* searched(Text text, char* found) {
  return found != nullptr ? reads(text, found - text + 1) : reads_text(text), found;
}
size_t spanned(Text text, size_t length) { return reads(text, length + 1), length; }

}  // namespace

// clang-format off
NV_WRAP(void*, memcpy, void* to, Bytes from, size_t n) { return copies(to, from, n), __real_memcpy(to, from, n); }
NV_WRAP(void*, memmove, void* to, Bytes from, size_t n) { return copies(to, from, n), __real_memmove(to, from, n); }
NV_WRAP(void*, mempcpy, void* to, Bytes from, size_t n) { return copies(to, from, n), __real_mempcpy(to, from, n); }
NV_WRAP(void*, memset, void* to, int c, size_t n) { return writes(to, n), __real_memset(to, c, n); }
NV_WRAP(void, bzero, void* to, size_t n) { writes(to, n), __real_bzero(to, n); }
NV_WRAP(void, explicit_bzero, void* to, size_t n) { writes(to, n), __real_explicit_bzero(to, n); }
NV_WRAP(void, nvwrite, void* to, Bytes from, size_t n) { copies(to, from, n), __real_nvwrite(to, from, n); }
NV_WRAP(int, memcmp, Bytes a, Bytes b, size_t n) { return reads(a, n), reads(b, n), __real_memcmp(a, b, n); }
NV_WRAP(int, bcmp, Bytes a, Bytes b, size_t n) { return reads(a, n), reads(b, n), __real_bcmp(a, b, n); }
NV_WRAP(char*, memchr, Text s, int c, size_t n) { char* found = __real_memchr(s, c, n); return reads(s, found != nullptr ? found - s + 1 : n), found; }
NV_WRAP(void*, memrchr, Bytes s, int c, size_t n) { return reads(s, n), __real_memrchr(s, c, n); }
NV_WRAP(void*, memmem, Bytes s, size_t n, Bytes part, size_t m) { return reads(s, n), reads(part, m), __real_memmem(s, n, part, m); }

NV_WRAP(size_t, strlen, Text s) { return persists(s) ? reads_string(s) : __real_strlen(s); }
NV_WRAP(size_t, strnlen, Text s, size_t n) { return persists(s) ? reads_string(s, n) : __real_strnlen(s, n); }
NV_WRAP(char*, strcpy, char* to, Text from) { return copies_string(to, from), __real_strcpy(to, from); }
NV_WRAP(char*, stpcpy, char* to, Text from) { return copies_string(to, from), __real_stpcpy(to, from); }
NV_WRAP(char*, strncpy, char* to, Text from, size_t n) { return copies_padded(to, from, n), __real_strncpy(to, from, n); }
NV_WRAP(char*, stpncpy, char* to, Text from, size_t n) { return copies_padded(to, from, n), __real_stpncpy(to, from, n); }
NV_WRAP(char*, strcat, char* to, Text from) { return appends(to, from), __real_strcat(to, from); }
NV_WRAP(char*, strncat, char* to, Text from, size_t n) { return appends(to, from, n), __real_strncat(to, from, n); }
NV_WRAP(char*, strdup, Text s) { return reads_text(s), __real_strdup(s); }
NV_WRAP(char*, strndup, Text s, size_t n) { return reads_text(s, n), __real_strndup(s, n); }
NV_WRAP(int, strcmp, Text a, Text b) { return compares(a, b, SIZE_MAX, false), __real_strcmp(a, b); }
NV_WRAP(int, strncmp, Text a, Text b, size_t n) { return compares(a, b, n, false), __real_strncmp(a, b, n); }
NV_WRAP(int, strcasecmp, Text a, Text b) { return compares(a, b, SIZE_MAX, true), __real_strcasecmp(a, b); }
NV_WRAP(int, strncasecmp, Text a, Text b, size_t n) { return compares(a, b, n, true), __real_strncasecmp(a, b, n); }
NV_WRAP(char*, strchr, Text s, int c) { return searched(s, __real_strchr(s, c)); }
NV_WRAP(char*, strchrnul, Text s, int c) { return searched(s, __real_strchrnul(s, c)); }
NV_WRAP(char*, strrchr, Text s, int c) { return reads_text(s), __real_strrchr(s, c); }
NV_WRAP(char*, strstr, Text s, Text part) { return reads_text(part), searched(s, __real_strstr(s, part)); }
NV_WRAP(char*, strpbrk, Text s, Text set) { return reads_text(set), searched(s, __real_strpbrk(s, set)); }
NV_WRAP(size_t, strspn, Text s, Text set) { return reads_text(set), spanned(s, __real_strspn(s, set)); }
NV_WRAP(size_t, strcspn, Text s, Text set) { return reads_text(set), spanned(s, __real_strcspn(s, set)); }

NV_WRAP(void*, __memcpy_chk, void* to, Bytes from, size_t n, size_t room) { return copies(to, from, n), __real___memcpy_chk(to, from, n, room); }
NV_WRAP(void*, __memmove_chk, void* to, Bytes from, size_t n, size_t room) { return copies(to, from, n), __real___memmove_chk(to, from, n, room); }
NV_WRAP(void*, __mempcpy_chk, void* to, Bytes from, size_t n, size_t room) { return copies(to, from, n), __real___mempcpy_chk(to, from, n, room); }
NV_WRAP(void*, __memset_chk, void* to, int c, size_t n, size_t room) { return writes(to, n), __real___memset_chk(to, c, n, room); }
NV_WRAP(void, __explicit_bzero_chk, void* to, size_t n, size_t room) { writes(to, n), __real___explicit_bzero_chk(to, n, room); }
NV_WRAP(char*, __strcpy_chk, char* to, Text from, size_t room) { return copies_string(to, from), __real___strcpy_chk(to, from, room); }
NV_WRAP(char*, __stpcpy_chk, char* to, Text from, size_t room) { return copies_string(to, from), __real___stpcpy_chk(to, from, room); }
NV_WRAP(char*, __strncpy_chk, char* to, Text from, size_t n, size_t room) { return copies_padded(to, from, n), __real___strncpy_chk(to, from, n, room); }
NV_WRAP(char*, __stpncpy_chk, char* to, Text from, size_t n, size_t room) { return copies_padded(to, from, n), __real___stpncpy_chk(to, from, n, room); }
NV_WRAP(char*, __strcat_chk, char* to, Text from, size_t room) { return appends(to, from), __real___strcat_chk(to, from, room); }
NV_WRAP(char*, __strncat_chk, char* to, Text from, size_t n, size_t room) { return appends(to, from, n), __real___strncat_chk(to, from, n, room); }
// clang-format on

size_t nv::checked::reads_string(const char* text, size_t limit) {
  const size_t length = limit == SIZE_MAX ? __real_strlen(text) : __real_strnlen(text, limit);
  reads(text, std::min(length + 1, limit));
  return length;
}
