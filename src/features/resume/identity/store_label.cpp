#include "features/resume/identity/store_label.h"

#include <unistd.h>

#include "features/resume/identity/identity.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/file_bytes.h"
#include "features/resume/status_record.h"
#include "os/files/file.h"

namespace nv::resume {
namespace {

os::Text label_in(const os::Text& store) { return os::Text::of(store, "/job"); }

// A number with its top bit set always has the same length.
os::Text full_number(uint64_t number) { return os::Text::of(os::Hex{number | uint64_t{1} << 63}); }

os::Text own_keys() {
  return full_number(job.identity.key).add(" ", full_number(job.identity.output_key), "\n");
}

// It has a line with the job's two keys, the lines of describe_variables(), and a checksum of those.
class Label {
 public:
  static constexpr size_t kSumSize = 18;
  static constexpr size_t kKeysSize = 2 * (kSumSize + 1);

  // This run's.
  Label() {
    add(own_keys());
    describe_variables(bytes_);
    add(full_number(sum_of({&bytes_[kKeysSize], bytes_.size() - kKeysSize})));
  }

  // It is empty unless it is whole.
  explicit Label(const os::Text& store) {
    const Opened file(label_in(store), O_RDONLY | O_NONBLOCK);
    const size_t size = size_of(file);
    if (size < kKeysSize + kSumSize || size > 16 * kMiB || add_bytes(file.number(), {0, size}, bytes_) != 0 ||
        !text().ends_with(full_number(sum_of(variables())).view()))
      bytes_.clear();
  }

  bool empty() const { return bytes_.empty(); }
  std::string_view text() const { return {bytes_.begin(), bytes_.size()}; }
  std::string_view variables() const { return {&bytes_[kKeysSize], bytes_.size() - kKeysSize - kSumSize}; }
  bool has_own_key() const { return text().starts_with(full_number(job.identity.key).view()); }
  bool has_own_keys() const { return text().starts_with(own_keys().view()); }

 private:
  void add(const os::Text& part) { add_text(bytes_, part.view()); }

  os::ScopedArray<char> bytes_;
};

long write_label(const os::Text& store, std::string_view text, int flags) {
  const Opened file(label_in(store), O_WRONLY | O_CREAT | flags, 0600);
  return file.is_open() ? write_whole(file.number(), text, 0) : file.number();
}

class StoreSearch {
 public:
  // Until a job has written to its standard output, it may be given another.
  bool is_own(const os::Text& store, bool needs_same_output) {
    const Label label(store);
    if (!label.has_own_key()) return false;
    if (!label.has_own_keys()) {
      const std::optional<StatusRecord> status = StatusRecord::of_store(store.view());
      if (needs_same_output || !status || status->has_used_output != 0) return false;
    }
    const os::Text variable = find_other_variable(label.variables());
    if (variable.empty()) return true;
    sibling_ = store;
    variable_ = variable;
    return false;
  }

  // A store without a label is taken as it is: opening it tells whose it is.
  bool try_to_take(const os::Text& store) {
    for (;;) {
      const long made = os::sys(SYS_mkdir, store.c_str(), 0700);
      const bool has_superblock = os::sys(SYS_access, os::Text::of(store, "/superblock").c_str(), F_OK) == 0;
      if ((made != 0 && made != -EEXIST) || (has_superblock && Label(store).empty())) return true;
      const long result = write_label(store, Label().text(), O_EXCL);
      if (result == -EEXIST) {
        // Its maker is about to write it, or else has died.
        return !os::poll_until([&] { return !Label(store).empty(); }, 1s) || is_own(store, false);
      }
      // Unless the job that had it has just removed it.
      if (struct stat status{}; result != -ENOENT || os::sys(SYS_lstat, store.c_str(), &status) == 0)
        return true;
    }
  }

  // The last store that would have been this job's but for a variable, and that variable.
  const os::Text& sibling() const { return sibling_; }
  const os::Text& variable() const { return variable_; }

 private:
  os::Text sibling_;
  os::Text variable_;
};

os::Text digits_of(uint64_t key) {
  constexpr size_t kDigits = 12;
  return os::Text::of(std::string_view(full_number(key).view().end() - kDigits, kDigits));
}

// The names of those that only variables tell apart begin alike, since not all variables need be the same.
os::Text find_own_store(StoreSearch& search, std::span<const os::Text> names, const os::Text& start) {
  os::ScopedArray<os::Text> relatives;
  os::File directory;
  directory.open(job.root.c_str(), O_RDONLY | O_DIRECTORY);
  directory.for_each_entry([&](std::string_view entry) {
    if (entry.starts_with(start.view())) relatives.push_back(os::Text::of(job.root, "/", entry));
  });
  for (const bool needs_same_output : {true, false}) {
    for (const std::span<const os::Text> group : {names, std::span<const os::Text>(relatives)}) {
      for (const os::Text& name : group) {
        if (search.is_own(name, needs_same_output)) return name;
      }
    }
  }
  return {};
}

bool would_empty_output() { return S_ISREG(os::status_at(options.output.c_str()).st_mode); }

}  // namespace

os::Text choose_store() {
  const auto named = [](const auto&... parts) { return os::Text::of(job.root, "/", parts..., ".nvstore"); };
  const char* program = program_invocation_short_name;
  const os::Text start = os::Text::of(program, ".", digits_of(job.identity.key));
  const os::Text names[] = {named(program), named(start),
                            named(program, ".", digits_of(job.identity.output_key)),
                            named(start, "-", digits_of(sum_of(Label().text())))};
  StoreSearch search;
  if (const os::Text own = find_own_store(search, names, start); !own.empty()) return own;
  if (options.from != 0)
    os::fatal("this job has no store in ", job.root, ", and so no commit for NVTHREADS_FROM");
  if (!search.sibling().empty() && would_empty_output()) {
    if (settings->fresh) return search.sibling();
    os::fatal(search.sibling(), " has a job with this command and output, but another ", search.variable(),
              "; --store with that name continues it, and --fresh starts this one in its place");
  }
  const os::Text* taken = std::find_if(std::begin(names), std::end(names) - 1,
                                       [&](const os::Text& name) { return search.try_to_take(name); });
  if (!search.sibling().empty()) {
    os::warn(search.sibling(), " has this command with another ", search.variable(),
             ", so this job starts in ", *taken);
  } else if (taken != std::begin(names)) {
    os::warn(names[0], " has another job, so this one starts in ", *taken);
  }
  return *taken;
}

os::Text label_path() { return label_in(settings->store); }

void label_store() {
  const Label own;
  if (Label(settings->store).text() != own.text()) write_label(settings->store, own.text(), O_TRUNC);
}

bool update_label() {
  const Label found(settings->store);
  if (found.has_own_keys()) return false;
  if (found.empty()) label_store();
  if (!found.empty()) write_label(settings->store, own_keys().view(), 0);
  return true;
}

}  // namespace nv::resume
