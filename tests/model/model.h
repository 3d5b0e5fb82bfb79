// Promises 2 and 3, stated over the history of one run of random_program.c. It knows nothing of logs or
// pages.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/history.h"

namespace nvtest {

// What a store holds.
struct Contents {
  std::optional<world> data;
  std::map<uint64_t, uint64_t> blocks;                         // Capacities by address, without the world's.
  std::map<std::string, std::pair<uint64_t, uint64_t>> names;  // Addresses and sizes, without the world's.
  // The words of a range that are not zero, with their indices.
  std::function<std::vector<std::pair<uint64_t, uint64_t>>(uint64_t address, uint64_t size)> words_in;
};

class Model {
 public:
  // Of a store that no program has opened.
  Model() = default;
  explicit Model(const std::string& history_file);

  bool has_opened(uint64_t trace_size) const {
    return history_->opened_at != 0 && history_->opened_at <= trace_size;
  }

  // Returns what is wrong with these contents, if the power failed when the trace had that size. After a
  // clean exit, nothing at all may be lost.
  std::string judge(const Contents& contents, uint64_t trace_size, bool exited) const;

 private:
  std::string judge_cell(int cell, const world& data, const std::vector<promise>& promised) const;

  std::shared_ptr<history> history_ = std::make_shared<history>();
};

}  // namespace nvtest
