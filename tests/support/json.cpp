#include "support/json.h"

#include <nlohmann/json.hpp>

namespace nvtest {
namespace {

nlohmann::json value_at(const std::string& text, const std::string& key) {
  try {
    return nlohmann::json::parse(text).at(nlohmann::json::json_pointer("/" + key));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(error.what() + (" in: " + text));
  }
}

}  // namespace

std::string json_string(const std::string& text, const std::string& key) { return value_at(text, key); }
long long json_integer(const std::string& text, const std::string& key) { return value_at(text, key); }
double json_number(const std::string& text, const std::string& key) { return value_at(text, key); }
bool json_bool(const std::string& text, const std::string& key) { return value_at(text, key); }
size_t json_size(const std::string& text, const std::string& key) { return value_at(text, key).size(); }

}  // namespace nvtest
