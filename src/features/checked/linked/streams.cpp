// Input, output and formatting. What input stores is known, and so checked, only once it has returned.
#include <cstdarg>
#include <string_view>

#include "features/checked/linked/library.h"

using namespace nv::checked;  // NOLINT(google-build-using-namespace): this file's own names are all global

extern "C" [[gnu::visibility("default")]] int __real_vsnprintf(char* to, size_t n, const char* f,
                                                               va_list list);

namespace {

using Text = const char*;
using Stream = void*;

long received(void* buffer, long size) { return writes(buffer, std::max(size, 0L)), size; }
size_t received(void* buffer, size_t size, size_t count) { return writes(buffer, size * count), count; }
char* received(char* line) {
  return persists(line) ? writes(line, __builtin_strlen(line) + 1) : void(), line;
}

bool is_among(char c, std::string_view set) { return std::ranges::count(set, c) != 0; }

// Negative if it is given as such.
long take_number(Text& format, va_list arguments) {
  if (*format == '*') return ++format, va_arg(arguments, int);
  long number = 0;
  while (*format >= '0' && *format <= '9') number = (number * 10 + (*format++ - '0')) % (1L << 32);
  return number;
}

// Checks each %s. It stops at what it does not know, such as a numbered argument.
void formats(Text format, va_list all) {
  reads_text(format);
  va_list arguments;
  va_copy(arguments, all);
  while (*format != '\0') {
    if (*format++ != '%') continue;
    while (is_among(*format, "-+ #0'I")) ++format;
    take_number(format, arguments);
    const long precision = *format == '.' ? take_number(++format, arguments) : -1;
    const Text modifiers = format;
    while (is_among(*format, "hlLqjzt")) ++format;
    const char conversion = *format++;
    if (conversion == 's' && *modifiers == 's') {
      reads_text(va_arg(arguments, Text), precision < 0 ? SIZE_MAX : precision);
    } else if (is_among(conversion, "diouxXcpns")) {
      va_arg(arguments, long);
    } else if (is_among(conversion, "aAeEfFgG") && format - modifiers <= 2) {
      // NOLINTNEXTLINE(bugprone-branch-clone): the types differ
      *modifiers == 'L' ? void(va_arg(arguments, long double)) : void(va_arg(arguments, double));
    } else if (!is_among(conversion, "%m")) {
      break;
    }
  }
  va_end(arguments);
}

// The output is measured first, or a page policy that checks each store would object before this could.
void formats_into(char* to, size_t room, Text format, va_list all) {
  formats(format, all);
  if (!persists(to)) return;
  va_list arguments;
  va_copy(arguments, all);
  const int length = __real_vsnprintf(nullptr, 0, format, arguments);
  va_end(arguments);
  writes(to, length < 0 ? 0 : std::min<size_t>(length + 1UL, room));
}

}  // namespace

#define WITH_LIST(call)  \
  va_list list;          \
  va_start(list, f);     \
  const int done = call; \
  va_end(list);          \
  return done

// clang-format off
NV_WRAP(long, read, int file, void* to, size_t n) { return received(to, __real_read(file, to, n)); }
NV_WRAP(long, pread, int file, void* to, size_t n, long at) { return received(to, __real_pread(file, to, n, at)); }
NV_WRAP(long, pread64, int file, void* to, size_t n, long at) { return received(to, __real_pread64(file, to, n, at)); }
NV_WRAP(long, recv, int file, void* to, size_t n, int flags) { const long got = __real_recv(file, to, n, flags); return received(to, std::min<long>(got, n)), got; }
NV_WRAP(size_t, fread, void* to, size_t size, size_t n, Stream s) { return received(to, size, __real_fread(to, size, n, s)); }
NV_WRAP(char*, fgets, char* to, int n, Stream s) { return received(__real_fgets(to, n, s)); }
NV_WRAP(long, write, int file, const void* from, size_t n) { return reads(from, n), __real_write(file, from, n); }
NV_WRAP(long, pwrite, int file, const void* from, size_t n, long at) { return reads(from, n), __real_pwrite(file, from, n, at); }
NV_WRAP(long, pwrite64, int file, const void* from, size_t n, long at) { return reads(from, n), __real_pwrite64(file, from, n, at); }
NV_WRAP(long, send, int file, const void* from, size_t n, int flags) { return reads(from, n), __real_send(file, from, n, flags); }
NV_WRAP(size_t, fwrite, const void* from, size_t size, size_t n, Stream s) { return reads(from, size * n), __real_fwrite(from, size, n, s); }
NV_WRAP(int, puts, Text text) { return reads_text(text), __real_puts(text); }
NV_WRAP(int, fputs, Text text, Stream s) { return reads_text(text), __real_fputs(text, s); }

NV_WRAP(int, vprintf, Text f, va_list list) { return formats(f, list), __real_vprintf(f, list); }
NV_WRAP(int, vfprintf, Stream s, Text f, va_list list) { return formats(f, list), __real_vfprintf(s, f, list); }
NV_WRAP(int, vsprintf, char* to, Text f, va_list list) { return formats_into(to, SIZE_MAX, f, list), __real_vsprintf(to, f, list); }
NV_WRAP(int, vsnprintf, char* to, size_t n, Text f, va_list list) { return formats_into(to, n, f, list), __real_vsnprintf(to, n, f, list); }
NV_WRAP(int, printf, Text f, ...) { WITH_LIST(__wrap_vprintf(f, list)); }
NV_WRAP(int, fprintf, Stream s, Text f, ...) { WITH_LIST(__wrap_vfprintf(s, f, list)); }
NV_WRAP(int, sprintf, char* to, Text f, ...) { WITH_LIST(__wrap_vsprintf(to, f, list)); }
NV_WRAP(int, snprintf, char* to, size_t n, Text f, ...) { WITH_LIST(__wrap_vsnprintf(to, n, f, list)); }

NV_WRAP(long, __read_chk, int file, void* to, size_t n, size_t room) { return received(to, __real___read_chk(file, to, n, room)); }
NV_WRAP(size_t, __fread_chk, void* to, size_t room, size_t size, size_t n, Stream s) { return received(to, size, __real___fread_chk(to, room, size, n, s)); }
NV_WRAP(char*, __fgets_chk, char* to, size_t room, int n, Stream s) { return received(__real___fgets_chk(to, room, n, s)); }
NV_WRAP(int, __vprintf_chk, int level, Text f, va_list list) { return formats(f, list), __real___vprintf_chk(level, f, list); }
NV_WRAP(int, __vfprintf_chk, Stream s, int level, Text f, va_list list) { return formats(f, list), __real___vfprintf_chk(s, level, f, list); }
NV_WRAP(int, __vsprintf_chk, char* to, int level, size_t room, Text f, va_list list) { return formats_into(to, SIZE_MAX, f, list), __real___vsprintf_chk(to, level, room, f, list); }
NV_WRAP(int, __vsnprintf_chk, char* to, size_t n, int level, size_t room, Text f, va_list list) { return formats_into(to, n, f, list), __real___vsnprintf_chk(to, n, level, room, f, list); }
NV_WRAP(int, __printf_chk, int level, Text f, ...) { WITH_LIST(__wrap___vprintf_chk(level, f, list)); }
NV_WRAP(int, __fprintf_chk, Stream s, int level, Text f, ...) { WITH_LIST(__wrap___vfprintf_chk(s, level, f, list)); }
NV_WRAP(int, __sprintf_chk, char* to, int level, size_t room, Text f, ...) { WITH_LIST(__wrap___vsprintf_chk(to, level, room, f, list)); }
NV_WRAP(int, __snprintf_chk, char* to, size_t n, int level, size_t room, Text f, ...) { WITH_LIST(__wrap___vsnprintf_chk(to, n, level, room, f, list)); }
// clang-format on
