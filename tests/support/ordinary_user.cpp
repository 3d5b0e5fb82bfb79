#include "support/ordinary_user.h"

#include <grp.h>

#include "support/descriptor.h"
#include "support/files.h"
#include "support/paths.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

bool is_needed_at_run_time(const fs::path& product) {
  return product.filename() != "obj" && product.filename() != "nvtests" && product.filename() != "lint" &&
         product.filename() != "work" && product.filename() != "fuzz" && product.extension() != ".d" &&
         product.extension() != ".a";
}

void copy_products(const fs::path& from, const fs::path& to) {
  constexpr auto kOpenToAll = static_cast<fs::perms>(0755);
  if (fs::is_directory(from)) {
    fs::create_directory(to);
    for (const auto& entry : fs::directory_iterator(from)) {
      if (is_needed_at_run_time(entry.path())) copy_products(entry.path(), to / entry.path().filename());
    }
  } else {
    fs::copy_file(from, to);
  }
  fs::permissions(to, kOpenToAll);
}

struct Stage {
  Stage() { copy_products(build_dir(), directory.path()); }
  TempDir directory;
};

}  // namespace

std::string with_staged_paths(std::string text) {
  static const Stage stage;
  const std::string original = build_dir() / "";
  const std::string copy = stage.directory / "";
  for (size_t at = text.find(original); at != std::string::npos; at = text.find(original, at + copy.size())) {
    text.replace(at, original.size(), copy);
  }
  return text;
}

void give_to_ordinary_user(const fs::path& tree) {
  or_throw(lchown(tree.c_str(), kOrdinaryId, kOrdinaryId), "chown " + tree.string());
  for (const auto& entry : fs::recursive_directory_iterator(tree)) {
    // A program that is already running there may remove its files meanwhile.
    if (lchown(entry.path().c_str(), kOrdinaryId, kOrdinaryId) < 0 && errno != ENOENT) {
      or_throw(-1, "chown " + entry.path().string());
    }
  }
}

bool become_ordinary_user() {
  return setgroups(0, nullptr) == 0 && setgid(kOrdinaryId) == 0 && setuid(kOrdinaryId) == 0;
}

}  // namespace nvtest
