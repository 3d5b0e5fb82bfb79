#include "os/json.h"

// The writer makes an allocator only if it is given none.
#define RAPIDJSON_NEW(expression) nullptr
#define RAPIDJSON_DELETE(pointer) static_cast<void>(pointer)
#include <rapidjson/prettywriter.h>

#include <memory>

#include "os/text.h"

namespace nv::os {
namespace {

// The writer's lines are joined into one, with a blank after each comma.
struct JsonText {
  using Ch = char;
  void Put(char letter) {
    if (letter != '\n' || bytes.back() == ',') bytes.push_back(letter != '\n' ? letter : ' ');
  }
  void Flush() {}
  friend void PutUnsafe(JsonText& text, char letter) { text.Put(letter); }

  ScopedArray<char> bytes;
};

// Names and paths are any bytes.
struct AnyBytes : rapidjson::UTF8<> {
  template <class Stream>
  static bool Decode(Stream& stream, unsigned* code) {
    if (Stream ahead = stream; UTF8::Decode(ahead, code)) {
      stream = ahead;
    } else {
      *code = static_cast<uint8_t>(stream.Take());
    }
    return true;
  }
};

// For the writer's stack of open brackets.
struct PageAllocator {
  static constexpr bool kNeedFree = true;
  static void* Realloc(void* old, size_t /*old_size*/, size_t size) {
    return size > kPageSize ? nullptr : old != nullptr ? old : map_private(kPageSize);
  }
  static void Free(void* page) {
    if (page != nullptr) unmap_private(page, kPageSize);
  }
};

}  // namespace

struct Json::Writer {
  JsonText text;
  PageAllocator allocator;
  rapidjson::PrettyWriter<JsonText, AnyBytes, rapidjson::ASCII<>, PageAllocator> json{text, &allocator};
};

Json::Json() : writer_(std::construct_at(static_cast<Writer*>(map_private(sizeof(Writer))))) {
  writer_->json.SetIndent(' ', 0);
  write(Token::kStartObject);
}

Json::~Json() {
  std::destroy_at(writer_);
  unmap_private(writer_, sizeof(Writer));
}

std::string_view Json::finish() {
  write(Token::kEndObject);
  writer_->text.bytes.push_back('\n');
  return {writer_->text.bytes.begin(), writer_->text.bytes.size()};
}

void Json::write(Token token) {
  auto& json = writer_->json;
  switch (token) {
    case Token::kStartObject: return void(json.StartObject());
    case Token::kEndObject: return void(json.EndObject());
    case Token::kStartArray: return void(json.StartArray());
    case Token::kEndArray: return void(json.EndArray());
    case Token::kNull: return void(json.Null());
    default: return void(json.Bool(token == Token::kTrue));
  }
}

void Json::write(std::string_view text) {
  // The decoder may look three bytes beyond a sequence that is cut short, so a text that could end in one is
  // padded.
  const std::string_view end = from(text, std::max<size_t>(text.size(), 3) - 3);
  const bool is_padded = std::ranges::any_of(end, [](unsigned char byte) { return byte >= 0x80; });
  const ScopedArray<char> padded(is_padded ? text.size() + 3 : 0);
  if (is_padded) text = {padded.begin(), std::ranges::copy(text, padded.begin()).out};
  writer_->json.String(text.empty() ? "" : text.data(), static_cast<rapidjson::SizeType>(text.size()));
}

void Json::write(int64_t number) { writer_->json.Int64(number); }
void Json::write(uint64_t number) { writer_->json.Uint64(number); }
void Json::write(double number) { writer_->json.Double(number); }

}  // namespace nv::os
