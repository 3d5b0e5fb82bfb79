// Power failures, kills and failing disks amid writes, truncations, snapshots, removals, restores and fresh
// starts.
#include <gtest/gtest.h>

#include <functional>
#include <set>

#include "cli/simulation/power_cut.h"
#include "cli/simulation/trace.h"
#include "model/seeds.h"
#include "support/command.h"
#include "support/mode.h"
#include "support/paths.h"
#include "unit/paged_store.h"

namespace nvtest {
namespace {

using store::EventKind;
using store::FileId;

constexpr const char* kMirrorNames[] = {store::kSimulatedStore, store::kSimulatedReplica};

// What a failure may leave.
struct Outlook {
  std::set<uint64_t> states{digest_of(TestPages(kTestPages))};
  std::map<std::string, uint64_t> certain;  // Snapshots, with their states.
  std::map<std::string, uint64_t> possible;
  bool is_mirrored = false;

  // For a failure on the way from this to the next.
  Outlook merged_with(const Outlook& next) const {
    Outlook both = *this;
    both.states.insert(next.states.begin(), next.states.end());
    both.possible.insert(next.possible.begin(), next.possible.end());
    std::erase_if(both.certain, [&](const auto& snapshot) { return !next.certain.contains(snapshot.first); });
    both.is_mirrored &= next.is_mirrored;
    return both;
  }
};

enum class Act : uint8_t {
  kWrite,
  kWriteAll,
  kLongRegion,
  kSync,
  kTruncate,
  kTake,
  kRemove,
  kRead,
  kReclaim,
  kFinish,
  kRestore,
  kFresh
};

// The mirrors on the simulated medium.
struct Disks {
  std::vector<nv::cli::SimulatedStore> mirrors;
  Outlook outlook;
  std::vector<std::shared_ptr<const nv::cli::Trace>> traces;  // Its files point into these.

  void save(const std::filesystem::path& directory) const {
    for (size_t mirror = 0; mirror < mirrors.size(); ++mirror)
      mirrors[mirror].save(directory / kMirrorNames[mirror]);
  }

  Disks after_power_cut(uint64_t seed) const {
    Disks after{{}, outlook, traces};
    for (const auto& mirror : mirrors) after.mirrors.push_back(mirror.after_power_cut(seed++));
    return after;
  }
};

// A store's directories, and a medium that leaves a trace if one has been started.
struct Site {
  Site(const std::filesystem::path& directory, size_t mirrors)
      : paths{directory / kMirrorNames[0], directory / kMirrorNames[1]},
        place{paths[0].c_str(), mirrors == 2 ? paths[1].c_str() : nullptr, &medium} {
    must(medium.open(directory.c_str(), {}, error), error);
  }

  bool has_store() { return find_lead() != nullptr; }

  const char* lead() {
    const char* path = find_lead();
    must(path != nullptr, error);
    return path;
  }

  const char* find_lead() {
    std::array<store::Directory, 2> mirrors;
    store::Pairing pairing;
    return store::look_at_pair(place, mirrors, pairing, error) ? place.path_of(pairing.lead) : nullptr;
  }

  std::set<std::string> snapshots() {
    store::Holdings holdings;
    if (const char* path = find_lead()) must(store::list_holdings(path, holdings, error), error);
    std::set<std::string> names;
    for (const store::Holding& snapshot : holdings.snapshots) names.insert(snapshot.name.data());
    return names;
  }

  std::array<std::string, 2> paths;
  store::SimulatedMedium medium;
  store::Place place;
  store::Error error;
};

// Acts on a site, and knows at each moment what must survive.
class Script {
 public:
  Script(Site& site, Outlook outlook, uint64_t seed)
      : site_(site), writer_(site.place, seed), random_(seed), outlook_(std::move(outlook)) {}

  const Outlook& outlook() const { return outlook_; }

  void perform(Act act) {
    if (act <= Act::kTruncate && !writer_.is_running()) start(false);
    if (!site_.has_store()) return;
    if (act == Act::kWrite) writer_.write_at_random();
    if (act == Act::kWriteAll) writer_.write_pages(0, kTestPages);
    if (act == Act::kLongRegion) writer_.toggle_long_region();
    if (act <= Act::kLongRegion) outlook_.states.insert(digest_of(writer_.pages()));
    if (act == Act::kSync) writer_.sync();
    if (act == Act::kTruncate) writer_.truncate();
    if (act == Act::kSync || act == Act::kTruncate) note_durable();
    if (act == Act::kTake) take();
    if (act == Act::kRemove) remove();
    if (act == Act::kRead) read();
    if (act == Act::kReclaim) store::reclaim_space(site_.place);
    if (act == Act::kFinish && writer_.is_running()) finish();
    if (act == Act::kRestore) restore();
    if (act == Act::kFresh) start(true);
  }

  // What a failure during the last act may also leave.
  std::set<uint64_t> take_passing_states() { return std::exchange(passing_, {}); }

 private:
  void note_durable() {
    passing_.insert(outlook_.states.begin(), outlook_.states.end());
    outlook_.states = {digest_of(writer_.pages())};
  }

  void start(bool fresh) {
    if (fresh) passing_.insert(digest_of(TestPages(kTestPages)));
    writer_.start({.fresh = fresh});
    outlook_.is_mirrored = site_.place.replica != nullptr;
    note_durable();
  }

  void finish() {
    writer_.finish();
    note_durable();
  }

  std::string expect_new_snapshot() {
    std::string name = std::to_string(random_());
    const auto state = std::make_unique<store::Snapshot>();
    must(state->open(site_.lead(), site_.error), site_.error);
    outlook_.certain[name] = outlook_.possible[name] = digest_of(pages_of(*state));
    return name;
  }

  std::optional<std::string> choose_snapshot() {
    const std::set<std::string> names = site_.snapshots();
    if (names.empty()) return std::nullopt;
    return *std::next(names.begin(), static_cast<long>(random_() % names.size()));
  }

  void take() {
    must(store::take_snapshot(site_.place, expect_new_snapshot().c_str(), site_.error), site_.error);
  }

  void remove() {
    const std::optional<std::string> name = choose_snapshot();
    if (!name) return;
    outlook_.certain.erase(*name);
    must(store::remove_snapshot(site_.place, name->c_str(), site_.error), site_.error);
    outlook_.possible.erase(*name);
  }

  // A reader's pages share the files with the snapshots', and are not synced.
  void read() {
    if (!reader_) {
      // It would make the file behind the medium's back.
      if (!std::filesystem::exists(site_.lead() + std::string("/kept.index"))) return;
      reader_ = std::make_unique<store::Follower>();
      must(reader_->open(site_.place, {}, site_.error), site_.error);
      seen_ = digest_of(pages_of(reader_->state()));
      return;
    }
    if (digest_of(pages_of(reader_->state())) != seen_)
      throw std::runtime_error("a reader's state has changed");
    reader_.reset();
  }

  void restore() {
    const std::optional<std::string> name = choose_snapshot();
    if (!name) return;
    if (writer_.is_running()) writer_.sync();
    // Recovery may find more in the two mirrors' logs than the lead has alone.
    writer_.open({store::Access::kUpdate});
    note_durable();
    passing_.insert(outlook_.possible.at(*name));
    writer_.restore(*name, expect_new_snapshot());
    if (digest_of(writer_.pages()) != outlook_.possible.at(*name))
      throw std::runtime_error("a restore is wrong");
    note_durable();
  }

  Site& site_;
  PagedStore writer_;
  std::mt19937_64 random_;
  Outlook outlook_;
  std::set<uint64_t> passing_;
  std::unique_ptr<store::Follower> reader_;
  uint64_t seen_ = 0;
};

// Says whether the medium is to ignore that event of a trace.
using Ignores = std::function<bool(const nv::cli::Trace&, size_t)>;

class HoldCuts : public testing::Test {
 protected:
  using Visit = std::function<void(const Disks&, size_t event, size_t events)>;

  Disks blank(size_t mirrors) const { return {{mirrors, nv::cli::SimulatedStore(dir_ / "nothing")}, {}, {}}; }

  // Visits the disks as each event finds them, and as the last leaves them.
  void run(Disks disks, const std::vector<Act>& acts, uint64_t seed, const Visit& visit,
           const store::Faults& faults = {}) const {
    const std::filesystem::path directory = dir_ / "run";
    disks.save(directory);
    nv::cli::start_trace(directory, faults);
    std::map<size_t, Outlook> outlooks;  // By where each act's part of the trace ends.
    const auto site = std::make_unique<Site>(directory, disks.mirrors.size());
    Script script(*site, disks.outlook, seed);
    Outlook last;
    for (const Act act : acts) {
      const Outlook before = script.outlook();
      bool has_failed = false;
      try {
        script.perform(act);
      } catch (const std::runtime_error&) {
        if (faults.first_failure == 0) throw;
        has_failed = true;
      }
      Outlook during = before.merged_with(script.outlook());
      during.states.merge(script.take_passing_states());
      during.is_mirrored &= faults.first_failure == 0;
      outlooks.emplace(file_size(directory / store::kTraceFile), during);
      last = has_failed ? during : script.outlook();
      last.is_mirrored &= faults.first_failure == 0;
      if (has_failed) break;
    }
    const auto& trace = *disks.traces.emplace_back(std::make_shared<nv::cli::Trace>(directory));
    for (size_t event = 0; event < trace.size(); ++event) {
      disks.outlook = outlooks.upper_bound(trace.offset_of(event))->second;
      visit(disks, event, trace.size());
      if (!ignores_ || !ignores_(trace, event)) disks.mirrors[trace[event].mirror].apply(trace[event]);
    }
    disks.outlook = last;
    visit(disks, trace.size(), trace.size());
  }

  Disks after(const Disks& disks, const std::vector<Act>& acts) const {
    Disks last;
    run(disks, acts, ++runs_, [&](const Disks& now, size_t event, size_t events) {
      if (event == events) last = now;
    });
    return last;
  }

  static void check_snapshots(Site& site, const Outlook& outlook) {
    const std::set<std::string> names = site.snapshots();
    for (const auto& [name, state] : outlook.certain) {
      if (!names.contains(name)) throw std::runtime_error("a snapshot is lost");
    }
    for (const std::string& name : names) {
      if (!outlook.possible.contains(name)) throw std::runtime_error("a removed snapshot has come back");
      if (digest_of(pages_of(site.lead(), name.c_str())) != outlook.possible.at(name))
        throw std::runtime_error("a snapshot has changed");
    }
  }

  // Reads the store before and after recovery, and again once every page has been overwritten.
  void check(const Disks& disks, uint64_t seed) {
    ++cuts_;
    const std::filesystem::path directory = dir_ / "cut";
    disks.save(directory);
    if (disks.outlook.is_mirrored && seed % 3 != 0) remove_tree(directory / kMirrorNames[seed % 3 - 1]);
    const auto site = std::make_unique<Site>(directory, disks.mirrors.size());
    check_snapshots(*site, disks.outlook);
    PagedStore writer(site->place);
    writer.start();
    if (!disks.outlook.states.contains(digest_of(writer.pages())))
      throw std::runtime_error("the store has a state that it may not have");
    writer.write_pages(0, kTestPages);
    writer.finish();
    check_snapshots(*site, disks.outlook);
  }

  // Each run starts from where a kill or a power failure stopped the one before.
  void campaign(size_t mirrors, uint64_t seed) {
    constexpr Act kActs[] = {Act::kWrite,      Act::kWrite,  Act::kWrite,    Act::kWrite,    Act::kWrite,
                             Act::kLongRegion, Act::kSync,   Act::kTruncate, Act::kTruncate, Act::kTake,
                             Act::kTake,       Act::kRemove, Act::kRead,     Act::kFinish,   Act::kRestore};
    constexpr size_t kCutsInRun = 8;
    std::mt19937_64 random(seed);
    Disks disks = blank(mirrors);
    for (int round = 0; round < 4; ++round) {
      std::vector<Act> acts(20);
      for (Act& act : acts) act = random() % 50 == 0 ? Act::kFresh : kActs[random() % std::size(kActs)];
      if (random() % 2 == 0) acts[0] = Act::kTake;
      const uint64_t stop = random();
      store::Faults faults;
      if (random() % 3 == 0)
        faults = {0, 1 + random() % 400, random() % 2 == 0 ? 1 : UINT32_MAX, random() % 2 == 0 ? EIO : ENOSPC,
                  0, random() % 3};
      run(
          disks, acts, random(),
          [&](const Disks& now, size_t event, size_t events) {
            if (random() % (events + 1) < kCutsInRun) check(now.after_power_cut(random()), random());
            if (event == stop % (events + 1)) disks = random() % 2 == 0 ? now : now.after_power_cut(random());
          },
          faults);
      if (disks.outlook.is_mirrored && random() % 4 == 0) {
        disks.mirrors[random() % 2] = blank(1).mirrors[0];
        disks.outlook.is_mirrored = false;
      }
    }
  }

  // Cuts the power at each event of the acts.
  void cut_throughout(const Disks& disks, const std::vector<Act>& acts, int times) {
    run(disks, acts, ++runs_, [&](const Disks& now, size_t /*event*/, size_t /*events*/) {
      for (int time = 0; time < times; ++time) check(now.after_power_cut(cuts_), cuts_);
    });
  }

  // The disks as kills leave them, just after each such event.
  std::vector<Disks> killed_after(const Disks& disks, const std::vector<Act>& acts, EventKind kind,
                                  FileId file) const {
    std::vector<Disks> all;
    run(disks, acts, ++runs_, [&](const Disks& now, size_t event, size_t /*events*/) {
      const nv::cli::Trace& trace = *now.traces.back();
      if (event != 0 && trace[event - 1].kind == kind && trace[event - 1].file == file) all.push_back(now);
    });
    return all;
  }

  Disks with_kept_pages() const {
    return after(blank(1), {Act::kWriteAll, Act::kTruncate, Act::kWrite, Act::kTake, Act::kWrite, Act::kWrite,
                            Act::kFinish});
  }

  void cut_after(const Disks& disks, int times) {
    for (int time = 0; time < times; ++time) check(disks.after_power_cut(cuts_), cuts_);
  }

  // The scenario must pass, and fail on a medium that ignores those events.
  void expect_need_of(const Ignores& events, const std::function<void()>& scenario) {
    ignores_ = nullptr;
    EXPECT_NO_THROW(scenario());
    ignores_ = events;
    const auto repeat = [&] {
      for (int round = 0; round < 200; ++round) scenario();
    };
    EXPECT_THROW(repeat(), std::runtime_error);
  }

  static Ignores syncs_of(FileId file) {
    return [file](const nv::cli::Trace& trace, size_t event) {
      return trace[event].kind == EventKind::kSync && trace[event].file == file;
    };
  }

  // `kind` and `file` are those of the event before.
  static Ignores syncs_after(EventKind kind, FileId file) {
    return [=](const nv::cli::Trace& trace, size_t event) {
      return trace[event].kind == EventKind::kSync && event != 0 && trace[event - 1].kind == kind &&
             trace[event - 1].file == file;
    };
  }

  const TempDir dir_{"/dev/shm"};
  Ignores ignores_;
  size_t cuts_ = 0;
  mutable uint64_t runs_ = first_seed();
};

class RandomHoldCuts : public HoldCuts, public testing::WithParamInterface<size_t> {};

TEST_P(RandomHoldCuts, LeaveEachSnapshotAndTheStoreWhole) {
  const size_t wanted = soaking() ? share_of_soak(10'000) : 120;
  for (uint64_t seed = first_seed() + GetParam(); cuts_ < wanted; seed += 2)
    ASSERT_NO_THROW(campaign(GetParam(), seed)) << "seed " << seed << ", cut " << cuts_;
}

INSTANTIATE_TEST_SUITE_P(, RandomHoldCuts, testing::Values(1, 2),
                         [](const auto& info) { return info.param == 1 ? "alone" : "with_replica"; });

TEST_F(HoldCuts, KeepingNeedsItsSyncs) {
  for (const FileId file : {FileId::kKept, FileId::kKeptIndex})
    expect_need_of(syncs_of(file), [&] { cut_after(with_kept_pages(), 3); });
}

TEST_F(HoldCuts, TakingNeedsItsSyncs) {
  for (const Ignores& syncs :
       {syncs_of(FileId::kNewSnapshot), syncs_after(EventKind::kPublish, FileId::kNewSnapshot)})
    expect_need_of(syncs, [&] { cut_after(after(blank(1), {Act::kWrite, Act::kTake}), 3); });
}

TEST_F(HoldCuts, TakingMakesTheStoresOwnNameDurable) {
  const Disks unused = killed_after(blank(1), {Act::kWrite}, EventKind::kCreate, FileId::kLog).at(0);
  expect_need_of(syncs_of(FileId::kParent), [&] { cut_after(after(unused, {Act::kTake}), 3); });
}

TEST_F(HoldCuts, RemovingNeedsItsSync) {
  const Disks disks = with_kept_pages();
  expect_need_of(syncs_after(EventKind::kWithdraw, FileId::kNewSnapshot),
                 [&] { cut_after(after(disks, {Act::kRemove}), 3); });
}

TEST_F(HoldCuts, SpaceIsGivenBackOnlyOnceARemovalIsDurable) {
  const Disks killed =
      killed_after(with_kept_pages(), {Act::kRemove}, EventKind::kWithdraw, FileId::kNewSnapshot).at(0);
  expect_need_of(syncs_of(FileId::kDirectory), [&] { cut_after(after(killed, {Act::kReclaim}), 3); });
}

TEST_F(HoldCuts, ARestoreIsAtomicAndNeedsItsLogSynced) {
  const Disks disks = with_kept_pages();
  expect_need_of(syncs_of(FileId::kLog), [&] { cut_throughout(disks, {Act::kRestore}, 1); });
}

TEST_F(HoldCuts, AFullDiskAtAnyStepHarmsNothing) {
  const Disks disks = with_kept_pages();
  const std::vector acts{Act::kWrite, Act::kTake, Act::kWriteAll, Act::kTruncate, Act::kRestore};
  for (uint64_t call = 1; call < 600; call += soaking() ? 1 : 23) {
    const auto at_end = [&](const Disks& now, size_t event, size_t events) {
      if (event == events) check(now, 0);
    };
    ASSERT_NO_THROW(run(disks, acts, call, at_end, {0, call, UINT32_MAX, ENOSPC})) << call;
  }
}

TEST_F(HoldCuts, AFreshStartKeepsTheSnapshots) { cut_throughout(with_kept_pages(), {Act::kFresh}, 1); }

// The power failure may undo the announcement of the snapshot's own epoch.
TEST_F(HoldCuts, ASnapshotOfATruncationThatWasKilledIsWhole) {
  const Disks disks = after(with_kept_pages(), {Act::kWrite, Act::kWrite});
  for (const FileId file : {FileId::kSuperblock, FileId::kKeptIndex, FileId::kHeapSums}) {
    for (const Disks& killed : killed_after(disks, {Act::kSync}, EventKind::kWrite, file))
      cut_after(after(killed, {Act::kTake}), 2);
  }
}

// The stores that earlier releases wrote are compared by all of their pages.
class MigrationCuts : public HoldCuts, public testing::WithParamInterface<const char*> {
 protected:
  static uint64_t whole_digest(const char* path, const char* name) {
    const auto state = std::make_unique<store::Snapshot>();
    store::Error error;
    must(state->hold(path, {name}, error), error);
    uint64_t digest = 0;
    for (size_t area = 0; area < store::kAreaCount; ++area) {
      auto left = nv::ByteRange::sized(store::kAreas[area].range.begin, state->area_sizes()[area]);
      for (; !left.empty() && (left.begin = state->next_data(left)) < left.end; left.begin += nv::kPageSize) {
        store::Page page;
        uint64_t sum = 0;
        bool is_intact = false;
        must(state->read(store::page_of(left.begin), {&page, 1}, {&sum, 1}, {&is_intact, 1}, error), error);
        digest += sum * (left.begin | 1);
      }
    }
    return digest;
  }

  // An earlier release goes by either copy that it understands.
  static bool has_old_superblock(const std::filesystem::path& path) {
    const std::string bytes = read_file(path / "superblock");
    return std::ranges::any_of(store::kSuperblockOffsets, [&](size_t offset) {
      return bytes.compare(offset, store::kMagic.size(), store::kMagic.data(), store::kMagic.size()) == 0 &&
             bytes[offset + offsetof(store::Superblock, version)] < 3;
    });
  }

  void SetUp() override {
    const std::filesystem::path old = dir_ / "old";
    create_directory(old);
    ASSERT_TRUE(Command(dir_, {"tar", "-xzm", "--no-same-owner", "-C", old})
                    .stdin_from(source_dir() / "tests/fixtures" / (GetParam() + std::string(".tar.gz")))
                    .run()
                    .ok());
    old_.mirrors.emplace_back(old);
    digest_ = whole_digest(old.c_str(), nullptr);
  }

  void check_whole(const Disks& disks, bool has_snapshot) {
    disks.save(dir_ / "cut");
    const auto site = std::make_unique<Site>(dir_ / "cut", 1);
    const std::set<std::string> names = site->snapshots();
    if (!names.empty() && has_old_superblock(site->paths[0]))
      throw std::runtime_error("an earlier release would take a store with a snapshot");
    if (has_snapshot && names.empty()) throw std::runtime_error("the snapshot is lost");
    PagedStore writer(site->place);
    writer.start();
    if (whole_digest(site->place.path, nullptr) != digest_) throw std::runtime_error("the store has changed");
    if (names.empty()) return;
    writer.write_pages(0, kTestPages);
    writer.finish();
    if (whole_digest(site->place.path, names.begin()->c_str()) != digest_)
      throw std::runtime_error("the snapshot has changed");
  }

  Disks old_;
  uint64_t digest_ = 0;
};

TEST_P(MigrationCuts, LeaveTheStoreAndItsFirstSnapshotWhole) {
  run(old_, {Act::kTake}, 1, [&](const Disks& now, size_t event, size_t events) {
    // Between the writes of the image's pages, a sample is enough.
    const bool is_step =
        event == 0 || event == events || (*now.traces.back())[event - 1].file < FileId::kSpans;
    if (!is_step && !soaking() && event % 16 != 0) return;
    EXPECT_NO_THROW(check_whole(now, event == events)) << "killed at " << event;
    EXPECT_NO_THROW(check_whole(now.after_power_cut(event), event == events)) << "cut at " << event;
  });
}

TEST_P(MigrationCuts, AreCompletedBeforeTheFirstSnapshot) {
  for (const Disks& killed : killed_after(old_, {Act::kTake}, EventKind::kWrite, FileId::kSuperblock)) {
    const Disks taken = after(killed, {Act::kTake});
    for (uint64_t seed = 0; seed < 8; ++seed) {
      taken.after_power_cut(seed).save(dir_ / "cut");
      EXPECT_FALSE(has_old_superblock(dir_ / "cut" / store::kSimulatedStore));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, MigrationCuts, testing::Values("format-1", "format-2", "format-2-heap"),
                         [](const auto& info) { return "fixture_" + std::to_string(info.index); });

}  // namespace
}  // namespace nvtest
