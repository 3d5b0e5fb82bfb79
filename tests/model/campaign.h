// Runs random programs one after another on a simulated medium, cuts the power in each and in its recoveries,
// and has the model judge what the real store code makes of every cut.
#pragma once

#include <iosfwd>
#include <list>
#include <memory>

#include "cli/simulation/power_cut.h"
#include "cli/simulation/trace.h"
#include "model/model.h"
#include "support/command.h"

namespace nvtest {

struct Setup {
  std::string mode;  // See page_modes.h.
  std::string sync;
  bool pmem = false;
  bool with_faults = true;
  // Events for the medium to miss, as if the store had left them out.
  std::function<bool(const nv::store::Event&)> misses = [](const nv::store::Event&) { return false; };
  bool with_replica = false;
  // One of order_program.c's, or "openmp", each of which needs a new store. If empty, the random program
  // runs.
  std::string scenario{};
  // One cut in this many is recovered, and examined whole. The others are judged as the tools read them, by
  // the same replay of the log, at a fraction of the cost.
  uint64_t recovery_odds = 1;
};

// How many cuts fell where.
struct Coverage {
  size_t cuts = 0;
  size_t recovered = 0;
  size_t in_recovery = 0;
  size_t in_truncation = 0;
  size_t in_growth = 0;
  size_t with_held_records = 0;
  size_t with_lanes = 0;
  size_t after_failure = 0;
  size_t with_a_mirror_lost = 0;
  size_t with_a_mirror_out = 0;
};

std::ostream& operator<<(std::ostream& stream, const Coverage& coverage);

class Campaign {
 public:
  Campaign(Setup setup, uint64_t seed, Coverage& coverage);

  // Returns what went wrong, if anything did.
  std::string run(int programs, size_t cuts_in_each);

 private:
  // What the store may hold.
  struct Expectation {
    std::shared_ptr<const Model> model;  // Null before a scenario has made its world.
    uint64_t trace_size = 0;
    bool exited = false;
  };
  enum class Check : uint8_t { kBriefly, kBeforeRecovery, kAfterRecovery };
  struct Store {
    std::vector<nv::cli::SimulatedStore> mirrors;

    Store after_power_cut(uint64_t seed) const;
    void save(const std::filesystem::path& simulation) const;
  };

  nv::store::Faults choose_faults(uint64_t calls);
  // With a model, only from when its run had begun.
  std::vector<size_t> choose_cuts(const nv::cli::Trace& trace, size_t count, const Model* since = nullptr);
  void advance(Store& store, const nv::cli::Trace& trace, size_t& position, size_t end) const;
  Command command_for(const std::filesystem::path& simulation);
  std::string run_program(size_t cuts);
  std::string cut_power(const Store& store, const Expectation& expected, int depth);
  std::string interrupt_recovery(Store store, const Expectation& expected, int depth);
  std::string judge(const std::filesystem::path& path, const Expectation& expected, Check check);
  std::string recover_and_judge(const Store& store, const Expectation& expected);

  Setup setup_;
  nv::cli::Random random_;
  Coverage& coverage_;
  TempDir dir_;
  // Each cut makes a store anew, which costs twice as much on a disk.
  TempDir cuts_dir_{"/dev/shm"};
  std::list<nv::cli::Trace> traces_;
  Store store_{std::vector(setup_.with_replica ? 2 : 1, nv::cli::SimulatedStore(dir_ / "nothing"))};
  Expectation expected_;
};

}  // namespace nvtest
