// Reads one value from a JSON object, such as the statistics.
#pragma once

#include <string>

namespace nvtest {

// `key` is a member's name, or a path such as "objects/0/size". These throw if the text is not JSON, or the
// value is missing or of another type.
std::string json_string(const std::string& text, const std::string& key);
long long json_integer(const std::string& text, const std::string& key);
double json_number(const std::string& text, const std::string& key);
bool json_bool(const std::string& text, const std::string& key);
// The number of elements of an array, or of members of an object.
size_t json_size(const std::string& text, const std::string& key);

}  // namespace nvtest
