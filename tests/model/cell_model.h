// The model of random_program.c: regions are whole, what they saw is there, and so is what was promised.
#pragma once

#include <memory>

#include "model/history.h"
#include "model/model.h"

namespace nvtest {

class CellModel final : public Model {
 public:
  // Of a store that no program has opened.
  CellModel() = default;
  explicit CellModel(const std::string& history_file);

  bool has_begun(uint64_t trace_size) const override {
    return history_->opened_at != 0 && history_->opened_at <= trace_size;
  }
  std::string judge(const Contents& contents, uint64_t trace_size, bool exited) const override;

 private:
  std::string judge_cell(int cell, const world& data, const std::vector<promise>& promised) const;

  std::unique_ptr<history> history_ = std::make_unique<history>();
};

}  // namespace nvtest
