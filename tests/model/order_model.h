// The model of the programs that write a chronicle: whatever is kept has all that happened before it, regions
// are whole, acknowledged work is there, and only an allocation that was cut off outside a region may leak.
#pragma once

#include <map>
#include <set>

#include "model/deeds.h"
#include "model/model.h"

namespace nvtest {

class OrderModel final : public Model {
 public:
  explicit OrderModel(const std::string& history_file);

  bool has_begun(uint64_t trace_size) const override { return created_at_ <= trace_size; }
  std::string judge(const Contents& contents, uint64_t trace_size, bool exited) const override;

 private:
  enum class Fate : uint8_t { kLost, kTorn, kKept };
  using Fates = std::vector<Fate>;  // By deed.

  Fate fate_as_found(size_t number, const Contents& contents) const;
  Fates fates_in(const Contents& contents) const;
  // The first deed of the past that is not kept, or 0.
  static size_t missing_from(const past& past, const Fates& fates);
  std::string describe(size_t number, const Fates& fates) const;
  std::string judge_order(const Fates& fates) const;
  std::string judge_blocks(const Contents& contents, const Fates& fates) const;

  uint64_t created_at_ = 0;
  std::vector<deed> deeds_;
  std::vector<std::vector<uint64_t>> words_;       // By deed.
  std::map<uint64_t, std::set<uint64_t>> raised_;  // All the values of each word that only grows.
  std::vector<acknowledgement> acknowledgements_;
};

}  // namespace nvtest
