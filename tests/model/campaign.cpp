#include "model/campaign.h"

#include <csignal>
#include <cstring>
#include <sstream>

#include "cli/audit/examination.h"
#include "model/cell_model.h"
#include "model/order_model.h"
#include "store/store.h"
#include "support/page_modes.h"
#include "support/paths.h"

namespace nvtest {
namespace {

namespace store = nv::store;
namespace cli = nv::cli;

constexpr const char* kMirrors[] = {store::kSimulatedStore, store::kSimulatedReplica};

bool recover(const std::filesystem::path& simulation, bool with_replica, store::Error& error) {
  const std::filesystem::path replica = simulation / store::kSimulatedReplica;
  store::SimulatedMedium medium;
  store::OpenOptions options;
  options.medium = &medium;
  if (with_replica) options.replica = replica.c_str();
  return medium.open(simulation.c_str(), {}, error) &&
         std::make_unique<store::Store>()->open((simulation / store::kSimulatedStore).c_str(), options,
                                                error);
}

// A model makes many small reads, and each page costs a replay.
class PageCache {
 public:
  explicit PageCache(const store::Snapshot& snapshot) : reader_(snapshot) {}

  void read(uint64_t address, void* to, size_t size) {
    for (auto left = nv::ByteRange::sized(address, size); !left.empty();) {
      const auto page = nv::ByteRange::sized(nv::align_down(left.begin, nv::kPageSize), nv::kPageSize);
      const auto [cached, is_new] = pages_.try_emplace(page.begin);
      if (is_new) reader_.read(page.begin, cached->second.data(), page.size());
      std::memcpy(static_cast<char*>(to) + (left.begin - address), &cached->second[left.begin - page.begin],
                  (left & page).size());
      left.begin = std::min(page.end, left.end);
    }
  }
  bool is_sound(store::Error& error) const { return reader_.is_sound(error); }

 private:
  cli::Reader reader_;
  std::map<uint64_t, std::array<char, nv::kPageSize>> pages_;
};

Contents contents_of(const store::Snapshot& snapshot, const cli::Census& census, PageCache& cache) {
  Contents contents;
  contents.read = [&cache](uint64_t address, void* to, size_t size) { cache.read(address, to, size); };
  for (const cli::Block& block : census.blocks) {
    if (block.state != nv::heap::BlockState::kNameText) contents.blocks[block.address] = block.size;
  }
  for (const cli::NamedObject& object : census.objects) {
    if (object.name != "world") {
      contents.names[object.name] = {object.address, object.size};
      continue;
    }
    contents.world = object.address;
    contents.blocks.erase(object.address);
  }
  contents.words_in = [&snapshot](uint64_t address, uint64_t size) {
    std::vector<std::pair<uint64_t, uint64_t>> found;
    const auto wanted = nv::ByteRange::sized(address, size);
    for (nv::ByteRange left = wanted.whole_pages();
         !left.empty() && (left.begin = snapshot.next_data(left)) < left.end;) {
      const nv::ByteRange range = wanted & nv::ByteRange::sized(left.begin, 64 * nv::kKiB);
      std::vector<uint64_t> words(range.size() / 8);
      cli::Reader(snapshot).read(range.begin, words.data(), range.size());
      for (size_t i = 0; i < words.size(); ++i) {
        if (words[i] != 0) found.emplace_back((range.begin - address) / 8 + i, words[i]);
      }
      left.begin += 64 * nv::kKiB;
    }
    return found;
  };
  return contents;
}

// What a program said, less what a replica is there to survive. A power cut alone is no cause for a repair,
// except while a mirror is being copied.
std::string complaints_in(const std::string& err, bool with_failure) {
  std::istringstream lines(err);
  std::string rest;
  for (std::string line; std::getline(lines, line);) {
    if (!line.ends_with("copied anew") &&
        !(with_failure && (line.ends_with(" alone") || line.starts_with("nvthreads: repaired"))))
      rest += line + '\n';
  }
  return rest;
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Coverage& coverage) {
  return stream << coverage.cuts << " cuts, " << coverage.recovered << " recovered, " << coverage.in_recovery
                << " in recovery, " << coverage.after_failure << " in runs with a failure; at least "
                << coverage.in_truncation << " in truncation, " << coverage.in_growth << " in growth, "
                << coverage.with_held_records << " with held records, " << coverage.with_lanes
                << " with open lanes";
}

Campaign::Campaign(Setup setup, uint64_t seed, Coverage& coverage)
    : setup_(std::move(setup)), random_(seed), coverage_(coverage) {
  if (setup_.scenario.empty()) expected_.model = std::make_shared<CellModel>();
}

Campaign::Store Campaign::Store::after_power_cut(uint64_t seed) const {
  Store after;
  for (const cli::SimulatedStore& mirror : mirrors) after.mirrors.push_back(mirror.after_power_cut(seed++));
  return after;
}

void Campaign::Store::save(const std::filesystem::path& simulation) const {
  for (size_t mirror = 0; mirror < mirrors.size(); ++mirror)
    mirrors[mirror].save(simulation / kMirrors[mirror]);
}

store::Faults Campaign::choose_faults(uint64_t calls) {
  store::Faults faults{random_()};
  if (!setup_.with_faults) return faults;
  faults.hiccup_odds = random_() % 2 == 0 ? 4 : 0;
  if (random_() % 3 != 0) return faults;
  faults.first_failure = 1 + random_() % calls;
  faults.failures = random_() % 2 == 0 ? 1 : UINT64_MAX;
  faults.error = random_() % 2 == 0 ? EIO : ENOSPC;
  if (setup_.with_replica) faults.spared = random_() % 3;
  return faults;
}

std::vector<size_t> Campaign::choose_cuts(const cli::Trace& trace, size_t count, const Model* since) {
  std::vector<size_t> cuts;
  while (cuts.size() < count) {
    const size_t cut = trace.choose_cut(random_());
    if (since == nullptr || since->has_begun(trace.offset_of(cut))) cuts.push_back(cut);
  }
  std::ranges::sort(cuts);
  return cuts;
}

void Campaign::advance(Store& store, const cli::Trace& trace, size_t& position, size_t end) const {
  for (; position < end; ++position) {
    if (!setup_.misses(trace[position])) store.mirrors[trace[position].mirror].apply(trace[position]);
  }
}

std::string Campaign::judge(const std::filesystem::path& path, const Expectation& expected, Check check) {
  store::Error error;
  cli::Examination examination;
  const auto snapshot = std::make_unique<store::Snapshot>();
  if (!snapshot->open(path.c_str(), error, &examination)) return error.message.c_str();
  if (check != Check::kBriefly) {
    examination.examine(*snapshot);
  } else if (!cli::take_sound_census(*snapshot, examination.census, error)) {
    return error.message.c_str();
  }
  if (!examination.findings.empty()) return examination.findings[0].damage;
  const bool counts = check != Check::kAfterRecovery;
  const store::Superblock& superblock = snapshot->directory().superblock();
  coverage_.in_truncation += counts && superblock.phase == store::Phase::kTruncating ? 1 : 0;
  coverage_.in_growth +=
      counts && superblock.phase != store::Phase::kIdle && snapshot->area_sizes() != superblock.area_sizes
          ? 1
          : 0;
  coverage_.with_held_records += counts && superblock.pending_size != 0 ? 1 : 0;
  coverage_.with_lanes += counts && snapshot->has_open_lanes() ? 1 : 0;
  PageCache cache(*snapshot);
  const std::string wrong = expected.model->judge(contents_of(*snapshot, examination.census, cache),
                                                  expected.trace_size, expected.exited);
  return cache.is_sound(error) ? wrong : error.message.c_str();
}

// The tools, which apply the log as they read, must see the same before recovery as after it. They read one
// mirror, so of two that are in step, either alone must keep every promise.
std::string Campaign::recover_and_judge(const Store& state, const Expectation& expected) {
  const std::filesystem::path cut = cuts_dir_ / "cut";
  state.save(cut);
  store::Error error;
  store::Pairing pairing;
  if (setup_.with_replica) {
    std::array<store::Directory, 2> mirrors;
    for (size_t mirror = 0; mirror < 2; ++mirror)
      mirrors[mirror].open((cut / kMirrors[mirror]).c_str(), store::Access::kRead, {}, nullptr, error);
    if (!store::pair_up(mirrors[0], mirrors[1], false, pairing, error)) return error.message.c_str();
    coverage_.with_a_mirror_out +=
        !pairing.in_step && pairing.found[1 - pairing.lead] == store::Found::kWhole ? 1 : 0;
  }
  const std::filesystem::path path = cut / kMirrors[pairing.in_step ? random_() % 2 : pairing.lead];
  if (exists(path / "superblock") && random_() % setup_.recovery_odds != 0)
    return judge(path, expected, Check::kBriefly);
  ++coverage_.recovered;
  if (exists(path / "superblock") && random_() % (setup_.with_replica ? 2 : 4) == 0) {
    coverage_.with_a_mirror_lost += pairing.in_step ? 1 : 0;
    if (const std::string wrong = judge(path, expected, Check::kBeforeRecovery); !wrong.empty())
      return "before recovery, in " + path.string() + ", " + wrong;
  }
  if (!recover(cut, setup_.with_replica, error)) return error.message.c_str();
  return judge(cut / kMirrors[setup_.with_replica ? random_() % 2 : 0], expected, Check::kAfterRecovery);
}

std::string Campaign::interrupt_recovery(Store store, const Expectation& expected, int depth) {
  const std::filesystem::path simulation = cuts_dir_ / "recovery";
  const store::Faults faults = choose_faults(80 * store.mirrors.size());
  cli::start_trace(simulation, faults);
  store.save(simulation);
  if (store::Error error;
      !recover(simulation, setup_.with_replica, error) &&
      (faults.first_failure == 0 || error.message.view().find(simulation.c_str()) == std::string::npos))
    return error.message.c_str();
  const cli::Trace trace(simulation);
  for (size_t position = 0; const size_t cut : choose_cuts(trace, 3)) {
    advance(store, trace, position, cut);
    ++coverage_.in_recovery;
    if (const std::string wrong = cut_power(store, expected, depth + 1); !wrong.empty())
      return "at event " + std::to_string(cut) + " of a recovery, " + wrong;
  }
  return "";
}

// Half of the recoveries that are interrupted follow a kill, and so find in the cache what the medium may
// lack.
std::string Campaign::cut_power(const Store& store, const Expectation& expected, int depth) {
  ++coverage_.cuts;
  const Store after = store.after_power_cut(random_());
  std::string wrong = recover_and_judge(after, expected);
  if (wrong.empty() && depth < 3 && random_() % (6 * setup_.recovery_odds) == 0)
    wrong = interrupt_recovery(random_() % 2 == 0 ? after : store, expected, depth);
  return wrong;
}

Command Campaign::command_for(const std::filesystem::path& simulation) {
  const bool is_random = setup_.scenario.empty();
  write_file(dir_ / "history", "");
  resize_file(dir_ / "history", is_random ? sizeof(history) : sizeof(chronicle));
  const char* program = is_random                     ? "model/random_program"
                        : setup_.scenario == "openmp" ? "model/openmp_program"
                                                      : "model/order_program";
  Command command(
      dir_, {program_path(program), dir_ / "history", simulation / store::kTraceFile,
             std::to_string(random_() % 1000000), std::to_string(10 + random_() % (is_random ? 70 : 20)),
             random_() % 2 == 0 ? "exit" : "crash"});
  if (!is_random) command.arg(setup_.scenario);
  return command.env(settings_of(setup_.mode))
      .env({{"NVTHREADS_SIMULATION", simulation},
            {"NVTHREADS_STORE", simulation / store::kSimulatedStore},
            {"NVTHREADS_REPLICA", setup_.with_replica ? simulation / store::kSimulatedReplica : ""},
            {"NVTHREADS_SYNC", setup_.sync},
            {"NVTHREADS_LOG_SIZE", random_() % 4 == 0 ? "2M" : "64K"},
            {"NVTHREADS_INTERVAL", "0.004"},
            {"PMEM_IS_PMEM_FORCE", setup_.pmem ? "1" : "0"}});
}

std::string Campaign::run_program(size_t cuts) {
  const std::filesystem::path simulation = dir_ / "run";
  const store::Faults faults = choose_faults(random_() % 2 == 0 ? 100 * store_.mirrors.size() : 1500);
  cli::start_trace(simulation, faults);
  store_.save(simulation);
  const Result result = command_for(simulation).run();
  // A failure must be told, with the file. Only one that hits the opening or a read ends the program.
  const bool failed =
      complaints_in(result.err, faults.first_failure != 0).find(simulation) != std::string::npos;
  if ((failed && faults.first_failure == 0) ||
      !(result.ok() || result.signal == SIGKILL || (failed && result.exit_code == 1)))
    return (std::ostringstream() << result).str();

  const cli::Trace& trace = traces_.emplace_back(simulation);
  std::shared_ptr<const Model> model;
  if (setup_.scenario.empty())
    model = std::make_shared<CellModel>(dir_ / "history");
  else
    model = std::make_shared<OrderModel>(dir_ / "history");
  const Expectation before = expected_;
  const auto expected_at = [&](size_t position) {
    const uint64_t size = trace.offset_of(position);
    return model->has_begun(size)
               ? Expectation{model, size, position == trace.size() && result.ok() && !failed}
               : before;
  };
  const std::vector<size_t> positions = choose_cuts(trace, cuts, before.model ? nullptr : model.get());
  // The next program follows a kill or a power failure at one of them.
  const size_t last = positions[random_() % positions.size()];
  Store store = store_;
  for (size_t position = 0; const size_t cut : positions) {
    advance(store, trace, position, cut);
    coverage_.after_failure += failed ? 1 : 0;
    if (const std::string wrong = cut_power(store, expected_at(cut), 0); !wrong.empty())
      return "at event " + std::to_string(cut) + " of " + std::to_string(trace.size()) + ", " + wrong +
             (failed ? ", after " + result.err : "");
    if (cut == last) store_ = random_() % 2 == 0 ? store : store.after_power_cut(random_());
  }
  expected_ = expected_at(last);
  return "";
}

std::string Campaign::run(int programs, size_t cuts_in_each) {
  for (int program = 0; program < programs; ++program) {
    if (const std::string wrong = run_program(cuts_in_each); !wrong.empty())
      return "in program " + std::to_string(program) + ", " + wrong;
  }
  return "";
}

}  // namespace nvtest
