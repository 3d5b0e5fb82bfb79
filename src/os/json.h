// Writing JSON without the heap, through RapidJSON.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>

#include "os/memory.h"
#include "os/pinned.h"

namespace nv::os {

// One object. Its members may be strings, numbers, truth values, optional ones, and ranges of any of those. A
// function stands for an object, and adds that one's members. Bytes that are not UTF-8 come out as the
// characters of the same numbers.
class Json : Pinned {
 public:
  Json();
  ~Json();

  // Takes any number of keys, each followed by its value.
  template <class Value, class... Rest>
  void add(std::string_view key, const Value& value, const Rest&... rest) {
    put(key);
    put(value);
    if constexpr (sizeof...(rest) != 0) add(rest...);
  }
  // An array with an object for each item, whose members describe(item) adds.
  template <class Items, class Describe>
  void add_objects(std::string_view key, const Items& items, Describe describe) {
    put(key);
    write(Token::kStartArray);
    for (const auto& item : items) put([&] { describe(item); });
    write(Token::kEndArray);
  }

  // The text, with a newline. It lasts as long as this does.
  std::string_view finish();

 private:
  enum class Token : uint8_t { kStartObject, kEndObject, kStartArray, kEndArray, kTrue, kFalse, kNull };
  struct Writer;

  template <class Value>
  void put(const Value& value) {
    if constexpr (std::same_as<Value, bool>) {
      write(value ? Token::kTrue : Token::kFalse);
    } else if constexpr (std::convertible_to<Value, std::string_view> || std::floating_point<Value>) {
      write(value);
    } else if constexpr (std::integral<Value>) {
      write(static_cast<std::conditional_t<std::is_signed_v<Value>, int64_t, uint64_t>>(value));
    } else if constexpr (std::invocable<Value>) {
      write(Token::kStartObject);
      value();
      write(Token::kEndObject);
    } else if constexpr (requires { value.has_value(); }) {
      value ? put(*value) : write(Token::kNull);
    } else {
      write(Token::kStartArray);
      for (const auto& item : value) put(item);
      write(Token::kEndArray);
    }
  }
  void write(Token token);
  void write(std::string_view text);
  void write(int64_t number);
  void write(uint64_t number);
  void write(double number);

  Writer* writer_;
};

}  // namespace nv::os
