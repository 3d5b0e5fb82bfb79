// Runs a program down each path by which tracked pages can find a store.
#pragma once

#include "support/store_fixture.h"

namespace nvtest {

struct StorePath {
  std::string name;
  std::string patch;
  std::string stores;

  friend std::ostream& operator<<(std::ostream& stream, const StorePath& path) { return stream << path.name; }
};

inline const StorePath kDefaultPath = {"by_default", "1", "auto"};
inline const StorePath kUnpatchedPath = {"unpatched", "0", "auto"};
inline const StorePath kBytePath = {"as_bytes", "1", "bytes"};
inline const StorePath kPagePath = {"as_pages", "1", "pages"};

class TrackedFixture : public StoreFixture {
 protected:
  // It starts on a new store.
  Command tracked(const StorePath& path, Arguments arguments) const {
    remove_tree(store_);
    arguments[0] = "tracked/" + arguments[0];
    return program(arguments).env(
        {{"NVTHREADS_PAGES", "tracked"}, {"NVTHREADS_PATCH", path.patch}, {"NVTHREADS_STORES", path.stores}});
  }
};

class OnEachPath : public TrackedFixture, public testing::WithParamInterface<StorePath> {
 public:
  static auto paths() { return testing::Values(kDefaultPath, kUnpatchedPath, kBytePath, kPagePath); }

 protected:
  Command on_path(const Arguments& arguments) const { return tracked(GetParam(), arguments); }

  void expect_recoveries(const std::string& name, const Arguments& cases) const {
    for (const std::string& each : cases) {
      SCOPED_TRACE(each);
      expect_recovery(on_path({name, each}));
    }
  }
};

}  // namespace nvtest
