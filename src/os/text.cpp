#include "os/text.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "os/state.h"
#include "os/syscall.h"

namespace nv::os {
namespace {

using Hook = void (*)();
NV_SHARED_STATE(Hook, abandon_hook, /*fork=*/kReset, /*resume=*/kKept);

}  // namespace

void Text::append(std::string_view text) {
  const size_t count = std::min(text.size(), kCapacity - size_);
  std::copy_n(text.data(), count, bytes_ + size_);
  bytes_[size_ += count] = '\0';
}

void Text::append(Hex number) {
  append("0x");
  append_digits(number.value, 16);
}

void Text::append(Errno error) {
  const int code = static_cast<int>(error.value < 0 ? -error.value : error.value);
  // Unlike strerror, this reads a constant table and no locale.
  if (const char* description = strerrordesc_np(code)) {
    append(description);
  } else {
    add("error ", code);
  }
}

void Text::append_digits(uint64_t number, unsigned base) {
  char digits[24];
  const char* end = std::to_chars(std::begin(digits), std::end(digits), number, static_cast<int>(base)).ptr;
  append(std::string_view(digits, end - digits));
}

void print_line(const Text& text) {
  const auto part = [](std::string_view view) { return iovec{const_cast<char*>(view.data()), view.size()}; };
  const iovec parts[] = {part("nvthreads: "), part(text.view()), part("\n")};
  sys_retrying(SYS_writev, STDERR_FILENO, &parts[0], std::size(parts));
}

void set_abandon_hook(void (*hook)()) { abandon_hook = hook; }

void abandon_program() {
  if (abandon_hook != nullptr) abandon_hook();
  exit_process(1);
}

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view front = before(text, text.find(separator));
  text = from(text, front.size() + 1);
  return front;
}

uint64_t take_number(std::string_view& text, int base) {
  uint64_t number = 0;
  text.remove_prefix(std::from_chars(text.begin(), text.end(), number, base).ptr - text.begin());
  return number;
}

}  // namespace nv::os
