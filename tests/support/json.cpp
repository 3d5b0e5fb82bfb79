#include "support/json.h"

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>
#include <rapidjson/pointer.h>

#include <stdexcept>

namespace nvtest {
namespace {

// A parsed text, and one value in it.
class JsonMember {
 public:
  JsonMember(const std::string& text, const std::string& key) : text_(text), key_(key) {
    document_.Parse<rapidjson::kParseValidateEncodingFlag>(text.data(), text.size());
    require(!document_.HasParseError(), rapidjson::GetParseError_En(document_.GetParseError()));
    value_ = rapidjson::Pointer(("/" + key).c_str()).Get(document_);
    require(value_ != nullptr, "is missing");
  }

  const rapidjson::Value* operator->() const { return value_; }

  void require(bool holds, const std::string& complaint) const {
    if (!holds) throw std::runtime_error(key_ + ": " + complaint + " in: " + text_);
  }

 private:
  const std::string& text_;
  const std::string& key_;
  rapidjson::Document document_;
  const rapidjson::Value* value_ = nullptr;
};

}  // namespace

std::string json_string(const std::string& text, const std::string& key) {
  const JsonMember member(text, key);
  member.require(member->IsString(), "is not a string");
  return {member->GetString(), member->GetStringLength()};
}

long long json_integer(const std::string& text, const std::string& key) {
  const JsonMember member(text, key);
  member.require(member->IsInt64() || member->IsUint64(), "is not an integer");
  return member->IsInt64() ? member->GetInt64() : static_cast<long long>(member->GetUint64());
}

double json_number(const std::string& text, const std::string& key) {
  const JsonMember member(text, key);
  member.require(member->IsNumber(), "is not a number");
  return member->GetDouble();
}

bool json_bool(const std::string& text, const std::string& key) {
  const JsonMember member(text, key);
  member.require(member->IsBool(), "is not true or false");
  return member->GetBool();
}

size_t json_size(const std::string& text, const std::string& key) {
  const JsonMember member(text, key);
  member.require(member->IsArray() || member->IsObject(), "is not an array or an object");
  return member->IsArray() ? member->Size() : member->MemberCount();
}

}  // namespace nvtest
