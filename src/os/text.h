// Building strings and printing messages in a fixed buffer.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace nv::os {

struct Hex {
  uint64_t value;
};

// Prints as the text of an errno value, of either sign.
struct Errno {
  long value;
};

// Holds a path and a sentence about it. What does not fit is cut off.
class Text {
 public:
  constexpr Text() = default;
  template <class... Parts>
  static Text of(const Parts&... parts) {
    Text text;
    text.add(parts...);
    return text;
  }

  template <class... Parts>
  Text& add(const Parts&... parts) {
    (append(parts), ...);
    return *this;
  }
  void clear() { bytes_[size_ = 0] = '\0'; }

  const char* c_str() const { return bytes_; }
  std::string_view view() const { return {bytes_, size_}; }
  bool empty() const { return size_ == 0; }
  bool full() const { return size_ == kCapacity; }

 private:
  static constexpr size_t kCapacity = 4600;

  void append(std::string_view text);
  void append(const char* text) { append(std::string_view(text)); }
  void append(const Text& text) { append(text.view()); }
  void append(Hex number);
  void append(Errno error);
  template <std::integral T>
  void append(T number) {
    const bool negative = std::is_signed_v<T> && static_cast<int64_t>(number) < 0;
    if (negative) append("-");
    append_digits(negative ? 0 - static_cast<uint64_t>(number) : static_cast<uint64_t>(number), 10);
  }
  void append_digits(uint64_t number, unsigned base);

  size_t size_ = 0;
  char bytes_[kCapacity + 1] = {};
};

// Writes "nvthreads: ", the text and a newline to stderr, in one call.
void print_line(const Text& text);

template <class... Parts>
[[gnu::cold, gnu::noinline]] void warn(const Parts&... parts) {
  print_line(Text::of(parts...));
}

// Ends the whole program at once with status 1, as a crash would: nothing more is committed.
[[noreturn]] void abandon_program();

// Lets a layer that knows of the program's other processes end them too.
void set_abandon_hook(void (*hook)());

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fatal(const Parts&... parts) {
  warn(parts...);
  abandon_program();
}

// Parts of a text. string_view::substr() needs the C++ library, to throw.
constexpr std::string_view before(std::string_view text, size_t end) {
  return {text.data(), std::min(end, text.size())};
}
constexpr std::string_view from(std::string_view text, size_t begin) {
  text.remove_prefix(std::min(begin, text.size()));
  return text;
}
constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view trimmed(std::string_view text) {
  text = from(text, text.find_first_not_of(kSpace));
  return before(text, text.find_last_not_of(kSpace) + 1);
}

// Removes and returns the text before the first separator, and removes that separator too.
std::string_view take_until(std::string_view& text, char separator);

// Removes and returns the number at the front, or 0 if there is none.
uint64_t take_number(std::string_view& text, int base = 10);

}  // namespace nv::os
