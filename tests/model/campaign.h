// Runs random programs one after another on a simulated medium, cuts the power in each and in its recoveries,
// and has the model judge what the real store code makes of every cut.
#pragma once

#include <list>

#include "cli/simulation/power_cut.h"
#include "cli/simulation/trace.h"
#include "model/model.h"
#include "support/files.h"

namespace nvtest {

struct Setup {
  std::string pages;
  std::string sync;
  bool pmem = false;
  bool with_faults = true;
  // Events for the medium to miss, as if the store had left them out.
  std::function<bool(const nv::store::Event&)> misses = [](const nv::store::Event&) { return false; };
  bool with_replica = false;
};

// How many cuts fell where.
struct Coverage {
  size_t cuts = 0;
  size_t in_recovery = 0;
  size_t in_truncation = 0;
  size_t in_growth = 0;
  size_t with_held_records = 0;
  size_t after_failure = 0;
  size_t with_a_mirror_lost = 0;
  size_t with_a_mirror_out = 0;
};

class Campaign {
 public:
  Campaign(Setup setup, uint64_t seed, Coverage& coverage)
      : setup_(std::move(setup)), random_(seed), coverage_(coverage) {}

  // Returns what went wrong, if anything did.
  std::string run(int programs, size_t cuts_in_each);

 private:
  // What the store may hold.
  struct Expectation {
    Model model;
    uint64_t trace_size = 0;
    bool exited = false;
  };
  struct Store {
    std::vector<nv::cli::SimulatedStore> mirrors;

    Store after_power_cut(uint64_t seed) const;
    void save(const std::filesystem::path& simulation) const;
  };

  nv::store::Faults choose_faults(uint64_t calls);
  std::vector<size_t> choose_cuts(const nv::cli::Trace& trace, size_t count);
  void advance(Store& store, const nv::cli::Trace& trace, size_t& position, size_t end) const;
  std::string run_program(size_t cuts);
  std::string cut_power(const Store& store, const Expectation& expected, int depth);
  std::string interrupt_recovery(Store store, const Expectation& expected, int depth);
  std::string judge(const std::filesystem::path& path, const Expectation& expected, bool counts);
  std::string recover_and_judge(const Store& store, const Expectation& expected);

  Setup setup_;
  nv::cli::Random random_;
  Coverage& coverage_;
  TempDir dir_;
  std::list<nv::cli::Trace> traces_;
  Store store_{std::vector(setup_.with_replica ? 2 : 1, nv::cli::SimulatedStore(dir_ / "nothing"))};
  Expectation expected_;
};

}  // namespace nvtest
