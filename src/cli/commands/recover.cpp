// nvthreads recover: applies a crashed store's log, and writes its mapped files back.
#include <filesystem>
#include <memory>

#include "cli/replica.h"
#include "cli/report.h"
#include "features/files/stored/recovery.h"

namespace nv::cli {
namespace {

class Outcome final : public files::Listener {
 public:
  void print(const std::string& store, bool crashed, bool json) const {
    if (!json) {
      std::cout << printable(store)
                << (crashed || !written_.empty() || !extracted_.empty()
                        ? ": recovered\n"
                        : ": clean, so there was nothing to recover\n");
      for (const std::string& path : written_) std::cout << "  wrote back " << printable(path) << '\n';
      for (const std::string& path : extracted_) std::cout << "  extracted " << printable(path) << '\n';
      return;
    }
    std::cout << "{\"crashed\": " << std::boolalpha << crashed;
    for (const auto& [key, paths] : {std::pair{"written", &written_}, {"extracted", &extracted_}}) {
      if (paths->empty()) continue;
      std::cout << ", " << json_string(key) << ": ";
      print_json_strings(*paths);
    }
    std::cout << "}\n";
  }

 private:
  void wrote(const char* path, bool was_extracted) override {
    (was_extracted ? extracted_ : written_).emplace_back(path);
  }

  std::vector<std::string> written_;
  std::vector<std::string> extracted_;
};

store::Persists parse_mode(const std::string& name) {
  for (const store::Persists mode : {store::Persists::kNamed, store::Persists::kHeap}) {
    if (name == name_of(mode)) return mode;
  }
  return store::Persists::kUnknown;
}

}  // namespace

int recover(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {"extract", "persist", "replica"}, {"store"}}))
    return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  Outcome outcome;
  files::Recovery recovery;
  recovery.wait = settings->wait;
  recovery.listener = &outcome;
  if (flags.has("extract")) {
    recovery.extract_to = flags.value("extract").c_str();
    if (std::error_code ignored; !std::filesystem::is_directory(recovery.extract_to, ignored))
      return complain_of_usage("--extract needs a directory that exists");
  }
  const store::Persists persists =
      flags.has("persist") ? parse_mode(flags.value("persist")) : store::Persists::kUnknown;
  if (flags.has("persist") && persists == store::Persists::kUnknown)
    return complain_of_usage("--persist takes named or heap");
  os::File claim;
  files::claim_recovery(flags.operand(0).c_str(), claim, settings->wait);
  const auto store = std::make_unique<store::Store>();
  if (store::Error error;
      !Pair(flags, *settings).open(*store, error) || !files::write_files_back(*store, recovery, error))
    return complain(error);
  if (persists != store::Persists::kUnknown) {
    if (store->directory().superblock().holds_job != 0)
      return complain(kFailed, flags.operand(0) + " holds a job, which has no mode");
    if (store::Error error; !store->set_persists(persists, error)) return complain(error);
  }
  outcome.print(flags.operand(0), store->crashed(), flags.has("json"));
  return kFine;
}

}  // namespace nv::cli
