// What the library exports: the API, and each interposed function in every version that the C library has.
// And what it needs.
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <gtest/gtest.h>

#include <cstring>
#include <regex>
#include <set>
#include <sstream>

#include "support/command.h"
#include "support/features.h"
#include "support/paths.h"

namespace nvtest {
namespace {

// For each name, the versions with their @ or @@.
using Exports = std::map<std::string, std::set<std::string>>;

Exports exports_of(const std::string& library) {
  const TempDir dir;
  const Result result = Command(dir, {"nm", "-D", "--defined-only", library}).run();
  EXPECT_TRUE(result.ok()) << result;
  Exports exports;
  std::istringstream lines(result.out);
  for (std::string address, kind, symbol; lines >> address >> kind >> symbol;) {
    const size_t at = std::min(symbol.find('@'), symbol.size());
    if (kind != "A") exports[symbol.substr(0, at)].insert(symbol.substr(at));
  }
  return exports;
}

Exports c_library_exports() {
  Dl_info info{};
  dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &info);
  return exports_of(info.dli_fname);
}

TEST(Exports, AreTheApiAndEveryVersionOfWhatIsInterposed) {
  Exports theirs = c_library_exports();
  std::set<std::string> own;
  for (const auto& [name, versions] : exports_of(library_path())) {
    if (theirs.contains(name)) {
      EXPECT_EQ(versions, theirs[name]) << name;
    } else {
      own.insert(name);
    }
  }
  std::set<std::string> api = {"nvlayout_read", "nvlayout_write", "nvlayout_allows_atomics"};
  Arguments headers = {"nvthreads.h", "nvrecovery.h"};
  if (has_feature("checked")) api.insert({"nvchecked_start", "nvchecked_access", "nvchecked_freeing"});
  if (has_feature("ordinary")) api.insert("__asan_default_options");
  if (has_feature("views")) headers.emplace_back("smv_lib.h");
  if (has_feature("spaces")) {
    api.insert("nvpool_places");
    headers.insert(headers.end(), {"petamem.h", "nvpool.h"});
  }
  const std::regex declaration(R"(\n\w[\w *]* \**(\w+)\([^\n]*\);)");
  for (const std::string& header : headers) {
    const std::string text = read_file(source_dir() / "include" / header);
    for (std::sregex_iterator found(text.begin(), text.end(), declaration), end; found != end; ++found)
      api.insert((*found)[1]);
  }
  // The containers and domains of petamem.h are views.
  const std::regex needs_views("PMthread_.*|container_.*|domain_.*");
  if (!has_feature("views"))
    std::erase_if(api, [&](const std::string& name) { return std::regex_match(name, needs_views); });
  EXPECT_EQ(own, api);
}

// Red Hat 9 has glibc 2.34, and the C++ libraries of GCC 11.
TEST(Imports, AreNoLaterThanTheOldestSystemThatIsSupported) {
  const std::map<std::string, std::string> latest = {
      {"GLIBC", "2.34"}, {"GLIBCXX", "3.4.29"}, {"CXXABI", "1.3.13"}, {"GCC", "7.0.0"}};
  if (__GLIBC_PREREQ(2, 37) || __GNUC__ > 12)
    GTEST_SKIP() << "a newer toolchain's headers ask for its own versions";
  const TempDir dir;
  for (const std::string& binary : {library_path(), command_path()}) {
    const Result result = Command(dir, {"readelf", "--wide", "--version-info", binary}).run();
    const std::regex need(R"(Name: ([A-Z]+)_(\S+) +Flags)");
    int count = 0;
    for (std::sregex_iterator found(result.out.begin(), result.out.end(), need), end; found != end; ++found) {
      const std::string version = (*found)[2];
      EXPECT_LE(strverscmp(version.c_str(), latest.at((*found)[1]).c_str()), 0)
          << binary << " " << (*found)[0];
      ++count;
    }
    EXPECT_GT(count, 0) << result;
  }
}

// One that was missed would work on a persistent object and not on its proxy.
TEST(Exports, IncludeEveryCallOnASynchronisationObject) {
  const Exports ours = exports_of(library_path());
  const std::set<std::string> named_semaphores = {"sem_open", "sem_close", "sem_unlink"};
  for (const auto& [name, versions] : c_library_exports()) {
    const std::string plain = name.substr(name.starts_with("__") ? 2 : 0);
    for (const char* family : {"pthread_mutex_", "pthread_rwlock_", "pthread_spin_", "pthread_cond_",
                               "pthread_barrier_", "pthread_once", "sem_", "mtx_", "cnd_", "call_once"}) {
      EXPECT_TRUE(!plain.starts_with(family) || named_semaphores.contains(name) || ours.contains(name))
          << name;
    }
  }
}

}  // namespace
}  // namespace nvtest
