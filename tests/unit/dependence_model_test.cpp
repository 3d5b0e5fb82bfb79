// The dependence table against a model that keeps every edge and follows them.
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <random>
#include <set>

#include "commit/regions/dependence.h"

namespace nv::commit {
namespace {

using Regions = std::set<store::RegionId>;

struct Model {
  std::map<Dependence::Key, Regions> seen;
  std::map<store::RegionId, Regions> ended;  // With what each had seen by its end.

  Regions open_behind(Dependence::Key key) {
    Regions visited;
    Regions open;
    for (std::vector left(seen[key].begin(), seen[key].end()); !left.empty();) {
      const store::RegionId region = left.back();
      left.pop_back();
      if (!visited.insert(region).second) continue;
      if (!ended.contains(region)) {
        open.insert(region);
      } else {
        left.insert(left.end(), ended[region].begin(), ended[region].end());
      }
    }
    return open;
  }
};

TEST(DependenceTable, NamesExactlyTheOpenRegionsThatAKeyCanReach) {
  constexpr uint32_t kThreads = 5;
  constexpr Dependence::Key kKeys = 12;
  const auto table = std::make_unique<Dependence>();
  Model model;
  std::array<store::RegionId, kThreads> open{};
  store::RegionId last = 0;
  std::mt19937 random(3);
  for (int step = 0; step < 1500; ++step) {
    const uint32_t thread = random() % kThreads;
    const Dependence::Key own = 1 + thread;
    const Dependence::Key object = 1 + kThreads + random() % (kKeys - kThreads);
    if (const unsigned action = random() % 3; action != 0) {
      const auto [from, to] = action == 1 ? std::pair{own, object} : std::pair{object, own};
      const auto except = random() % 4 == 0 ? std::optional(thread) : std::nullopt;
      table->pass(from, to, except);
      Regions passed = model.open_behind(from);
      if (except) passed.erase(open[thread]);
      model.seen[to].merge(passed);
    } else if (open[thread] == 0) {
      table->open(thread, own, {});
      model.seen[own].insert(open[thread] = ++last);
    } else {
      table->end(thread, own);
      model.ended[std::exchange(open[thread], 0)] = model.seen[own];
    }
    for (Dependence::Key key = 1; key <= kKeys; ++key) {
      os::ScopedArray<store::RegionId> listed;
      table->list(key, thread, listed);
      ASSERT_EQ(Regions(listed.begin(), listed.end()), model.open_behind(key)) << "step " << step;
      if (key == own && open[thread] != 0) {
        ASSERT_EQ(listed[0], open[thread]);
      }
    }
  }
}

}  // namespace
}  // namespace nv::commit
