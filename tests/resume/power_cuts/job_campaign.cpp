#include "resume/power_cuts/job_campaign.h"

#include "resume/fixture.h"

namespace nvtest {
namespace {

using nv::store::FileId;

constexpr size_t kMostCutsInARow = 3;
// Those that the jobs write from start to end, and never change.
const std::string kGrowingFiles[] = {"output/out", "job/often", "job/old/copies", "job/log.0"};

bool may_scramble(const SimulatedTree::Origin& file) {
  const auto is = [&](FileId id) { return file.path == kJobStore / name_of(id); };
  return is(FileId::kSuperblock) || is(FileId::kNewSuperblock) || is(FileId::kLog) || is(FileId::kPending0) ||
         is(FileId::kPending1);
}

// Any four seeds in a row have each kind of output.
JobPlan plan_for(const std::string& program, uint64_t seed, bool keeps_commits, nv::cli::Random& random) {
  return {.program = program,
          .seed = random() % 1'000'000,
          .appends_output = seed % 2 == 1,
          .has_earlier_output = seed % 4 >= 2,
          .has_store_apart = random() % 3 == 0,
          .has_short_log = random() % 2 == 0,
          .has_slow_syncs = random() % 2 == 0,
          .keeps_commits = keeps_commits};
}

bool is_step(const Operation& operation) { return operation.kind == Operation::kStep; }

size_t first_step_at(const Operations& operations) {
  return std::ranges::find_if(operations, is_step) - operations.begin();
}

size_t last_step_before(const Operations& operations) {
  return operations.rend() - std::find_if(operations.rbegin(), operations.rend(), is_step);
}

// The operations before `end`, with only the first of several writes to one file.
std::string tell(const Operations& operations, size_t end) {
  constexpr size_t kMostLines = 500;
  std::vector<std::string> lines;
  for (size_t index = 0; index < end; ++index) {
    const Operation& operation = operations[index];
    const bool repeats = index > 0 && operation.kind == Operation::kContents &&
                         operations[index - 1].kind == operation.kind &&
                         operations[index - 1].inode == operation.inode;
    if (repeats) {
      if (!lines.back().ends_with("...")) lines.back() += " ...";
    } else {
      lines.push_back("  " + std::to_string(index) + " " + describe(operation));
    }
  }
  std::string text;
  for (size_t line = lines.size() - std::min(lines.size(), kMostLines); line < lines.size(); ++line)
    text += lines[line] + "\n";
  return text;
}

std::string tell(const RecordedRun& run) {
  return "a run that " + testing::PrintToString(run.result) + "\n" +
         tell(run.operations, run.operations.size());
}

}  // namespace

JobCampaign::JobCampaign(const std::string& program, uint64_t seed, JobCoverage& coverage,
                         SimulatedTree::Choice misses_syncs, bool keeps_commits)
    : random_(seed),
      plan_(plan_for(program, seed, keeps_commits, random_)),
      site_(plan_),
      coverage_(coverage),
      misses_syncs_(std::move(misses_syncs)) {}

std::string JobCampaign::run(size_t cuts_in_each_run) {
  const std::string story = plan_.program + " " + std::to_string(plan_.seed) +
                            (plan_.appends_output ? ", with >>" : ", with --output") +
                            (plan_.has_slow_syncs ? ", slow syncs" : "") +
                            (plan_.has_store_apart ? ", its store on another mount\n" : "\n");
  return explore({SimulatedTree(site_.root(), may_scramble, misses_syncs_), {}, Cause::kStart, 0, story},
                 cuts_in_each_run);
}

// A kill may come in the rollback too.
Interruption JobCampaign::choose_interruption(Cause cause) {
  const uint64_t dice =
      random_() % (cause == Cause::kStart ? (plan_.keeps_commits ? 2 : 4) : (plan_.keeps_commits ? 5 : 10));
  if (dice == 0) return {SIGTERM, 1 + random_() % 25, random_() % 20};
  if (dice == 1) return {SIGKILL, 1 + random_() % 25, random_() % 20};
  if (dice == 2)
    return {SIGKILL, cause == Cause::kStart ? 1 + random_() % 25 : 0,
            random_() % (plan_.keeps_commits ? 200 : 60)};
  return {};
}

uint64_t JobCampaign::choose_commit(State& state) {
  const std::vector<uint64_t> earlier = site_.earlier_commits();
  state.goes_back = !earlier.empty() && random_() % 4 != 0;
  if (!state.goes_back) return 0;
  const uint64_t chosen = earlier[random_() % earlier.size()];
  state.promises.give_up_steps();
  state.story += "--from " + std::to_string(chosen) + "\n";
  return chosen;
}

// A cut at N falls before the operation N. Most is in doubt just before a sync, and most is promised after.
std::vector<size_t> JobCampaign::choose_cuts(const Operations& operations, Cause cause, size_t count) {
  const size_t size = operations.size();
  const size_t begun = first_step_at(operations);
  const size_t ending = last_step_before(operations);
  const auto near = [&](size_t begin, size_t end, auto is_wanted) {
    std::vector<size_t> places;
    for (size_t index = begin; index < end; ++index) {
      if (std::invoke(is_wanted, operations[index])) places.push_back(index);
    }
    constexpr size_t kDistances[] = {0, 0, 1, 1, 2, 4};
    if (places.empty()) return begin + random_() % (end - begin + 1);
    return std::min(size, places[random_() % places.size()] + kDistances[random_() % std::size(kDistances)]);
  };
  const auto is_notable = [](const Operation& each) { return each.is_sync() || each.changes_names(); };
  const auto is_outside_the_store = [](const Operation& each) { return !each.path.starts_with("stores"); };

  std::vector<size_t> cuts;
  while (cuts.size() < count) {
    const bool in_recovery = cause != Cause::kStart && random_() % 3 != 0;
    const size_t begin = in_recovery ? 0 : begun;
    const size_t end = in_recovery ? begun : size;
    switch (random_() % (in_recovery ? 6 : 12)) {
      case 0: cuts.push_back(begin + random_() % (end - begin + 1)); break;
      case 1:
      case 2: cuts.push_back(near(begin, end, &Operation::is_sync)); break;
      case 3: cuts.push_back(near(begin, end, &Operation::changes_names)); break;
      case 4:
      case 5: cuts.push_back(near(begin, end, is_outside_the_store)); break;
      case 6:
      case 7:
      case 8: cuts.push_back(near(begin, end, syncs_the_log)); break;
      case 9: cuts.push_back(near(0, begun, is_notable)); break;
      case 10: cuts.push_back(near(ending, size, is_notable)); break;
      default: cuts.push_back(size);
    }
  }
  // The first commit must cover what was done to the files before the job began.
  const auto committed = std::find_if(operations.begin() + begun, operations.end(), syncs_the_log);
  if (cause == Cause::kStart && committed != operations.end())
    cuts.push_back(committed + 1 - operations.begin());
  std::ranges::sort(cuts);
  return cuts;
}

// The real files must be as the run left them.
JobCampaign::State JobCampaign::replayed(State state, const RecordedRun& run) const {
  state.promises.begin_run();
  for (const Operation& operation : run.operations) {
    state.tree.apply(operation);
    state.promises.observe(operation);
  }
  state.promises.end_run(run.result);
  state.story += tell(run);

  const TempDir copy(site_.root().parent_path());
  SimulatedTree(state.tree).build(copy.path());
  const std::string differences = Listing(copy.path()).differences_from(Listing(site_.root()));
  if (!differences.empty()) throw std::runtime_error("in the replay of " + state.story + differences);
  return state;
}

// The real files must be those of the state.
std::string JobCampaign::explore(State state, size_t cuts) {
  const Listing before = Listing(site_.root()).without(kJobStore);
  const Interruption interruption = choose_interruption(state.cause);
  const RecordedRun run = site_.record(interruption, choose_commit(state));
  State next = replayed(state, run);
  const bool is_killed = interruption.signal == SIGKILL && run.result.exit_code == 128 + SIGKILL;
  const bool is_stopped = interruption.signal == SIGTERM && run.result.exit_code == kStopped;

  std::string fault;
  if (!is_killed && !is_stopped) fault = judge(state.promises, before, run);
  if (!fault.empty()) return next.story + fault;
  if (is_killed || is_stopped) {
    next.cause = is_killed ? Cause::kKill : Cause::kStop;
    fault = next.promises.may_be_forgotten() ? "" : explore(std::move(next), cuts);
  }
  return fault.empty() ? cut_run(std::move(state), run, cuts) : fault;
}

std::string JobCampaign::cut_run(State state, const RecordedRun& run, size_t cuts) {
  const Operations& operations = run.operations;
  std::vector<size_t> places = choose_cuts(operations, state.cause, cuts);
  // A stop that keeps commits has by then written to the next undo log, which must not count yet.
  if (const auto last = std::find_if(operations.rbegin(), operations.rend(), syncs_the_log);
      run.result.exit_code == kStopped && plan_.keeps_commits && last != operations.rend())
    places.push_back(operations.rend() - last - 1);
  if (run.result.exit_code == kStopped) places.push_back(operations.size());
  std::ranges::sort(places);
  state.promises.begin_run();
  size_t position = 0;
  for (const size_t place : places) {
    for (; position < place; ++position) {
      state.tree.apply(operations[position]);
      state.promises.observe(operations[position]);
    }
    State cut = state;
    if (place == operations.size()) cut.promises.end_run(run.result);
    cut.story += "a run that lost its power after\n" + tell(operations, place);
    count(cut, run, place);
    if (std::string fault = cut_power(std::move(cut)); !fault.empty()) return fault;
  }
  return {};
}

std::string JobCampaign::cut_power(State state) {
  for (const std::string& change : state.tree.cut_power(random_))
    state.story += "  vanished: " + change + "\n";
  // The job may go on from a copy of its files, with other inodes.
  const bool is_copied = random_() % 4 == 0;
  if (is_copied) state.story += "a copy\n";
  is_copied ? site_.empty() : site_.replace_medium();
  state.tree.build(site_.root());
  site_.reboot();
  state.cause = Cause::kCut;
  const bool cuts_again = ++state.depth < kMostCutsInARow && random_() % 5 == 0;
  if (cuts_again && !state.promises.may_be_forgotten()) return explore(std::move(state), 2);

  // A new job would find what the finished one has handed out, and a native run would not.
  for (const std::string& copy : Listing(site_.root()).take_out_ending_in(".unclaimed")) {
    if (state.promises.may_be_forgotten()) std::filesystem::remove(site_.root() / copy);
  }
  const Listing before = Listing(site_.root()).without(kJobStore);
  const RecordedRun run = site_.run();
  const std::string fault = judge(state.promises, before, run);
  if (!fault.empty()) return state.story + "a run that " + testing::PrintToString(run.result) + "\n" + fault;
  const bool must_resume = state.promises.earliest_step() > 1 && !state.promises.may_be_forgotten();
  return must_resume && random_() % 4 == 0 ? let_another_append(std::move(state)) : "";
}

// It does so at the moment of the cut, so that the file's time tells nothing.
std::string JobCampaign::let_another_append(State state) {
  site_.replace_medium();
  state.tree.build(site_.root());
  const std::string& name = kGrowingFiles[random_() % std::size(kGrowingFiles)];
  const std::string path = site_.root() / name;
  // A file that the job has yet to write stays as it is, and is then overwritten as in any run.
  const bool is_begun = std::filesystem::exists(path) && std::filesystem::file_size(path) != 0;
  const std::string chosen = is_begun ? path : (site_.root() / kGrowingFiles[0]).string();
  const std::string line = "ANOTHER PROGRAM'S LINE\n";
  const auto time = std::filesystem::last_write_time(chosen);
  write_file(chosen, read_file(chosen) + line);
  std::filesystem::last_write_time(chosen, time);
  const RecordedRun run = site_.run();
  const auto has_line = [&](const std::string& file) {
    return std::filesystem::exists(file) && read_file(file).find(line) != std::string::npos;
  };
  if (has_line(chosen) || (run.result.ok() && has_line(chosen + ".unclaimed"))) return "";
  return state.story + "a run that " + testing::PrintToString(run.result) +
         "\nhas destroyed what another had appended to " + chosen;
}

// The run must have gone on to its end.
std::string JobCampaign::judge(const Promises& promises, const Listing& before,
                               const RecordedRun& run) const {
  const uint64_t first_step = first_step_of(run.operations);
  const bool is_new_job = promises.may_be_forgotten() && first_step == 1;
  if (promises.is_finished() || is_new_job) {
    Listing found = before;
    found.take_out_ending_in(".unclaimed");
    const std::string differences = found.differences_from(site_.finished());
    if (!differences.empty()) return "the job had finished, but before that run\n" + differences;
  }
  if (!run.result.ok()) return "that run failed";
  if (first_step < promises.earliest_step() && !is_new_job) {
    return "that run began at step " + std::to_string(first_step) + ", though all before " +
           std::to_string(promises.earliest_step()) + " were durable";
  }
  // The job may have overwritten what it had written at the cut, and so have left that unclaimed.
  std::string said = run.result.err;
  Listing after(site_.root());
  for (const std::string& copy : after.take_out_ending_in(".unclaimed")) {
    if (std::ranges::any_of(kGrowingFiles,
                            [&](const std::string& each) { return copy == each + ".unclaimed"; }))
      return "that run made " + copy + ", though the job has written all of it again";
    if (!before.has(copy) && said.find(copy + "\n") == std::string::npos)
      return "that run made " + copy + " without a word";
  }
  for (size_t start = 0; (start = said.find("nvthreads: a resume took bytes out")) != std::string::npos;)
    said.erase(start, said.find('\n', start) + 1 - start);
  const bool says_it_resumes = said.starts_with("nvthreads: resuming ") && said.find('\n') == said.size() - 1;
  const bool may_be_silent = first_step == 1 || first_step == kNoStep;
  if (!says_it_resumes && !(said.empty() && may_be_silent))
    return "that run did not say just that it resumed";
  return after.differences_from(is_new_job ? site_.finished_twice() : site_.finished());
}

void JobCampaign::count(const State& state, const RecordedRun& run, size_t cut) {
  const auto count_if = [](size_t& counter, bool condition) { counter += condition ? 1 : 0; };
  ++coverage_.cuts;
  count_if(coverage_.in_recovery, state.cause != Cause::kStart && cut <= first_step_at(run.operations));
  count_if(coverage_.going_back, state.goes_back && cut <= first_step_at(run.operations));
  count_if(coverage_.after_cut, state.cause == Cause::kCut);
  count_if(coverage_.after_kill, state.cause == Cause::kKill);
  count_if(coverage_.after_stop, state.cause == Cause::kStop);
  count_if(coverage_.at_stop, run.result.exit_code == kStopped && cut == run.operations.size());
  count_if(coverage_.at_end, run.result.ok() && cut >= last_step_before(run.operations));
  count_if(coverage_.resumed, state.promises.earliest_step() > 1 && !state.promises.may_be_forgotten());
}

}  // namespace nvtest
