// The program that doctor's trials run under the library: this command, with a flag of its own.
#pragma once

#include <span>
#include <string>

namespace nv::cli {

constexpr const char* kSubjectFlag = "be-subject";
constexpr int kCommonCallRounds = 500;

struct CommonCall {
  const char* name;
  void (*make)();
};

std::span<const CommonCall> common_calls();

// `part` is threads, crash, recover or the name of a common call. Throws if it goes wrong.
void be_subject(const std::string& part);

}  // namespace nv::cli
