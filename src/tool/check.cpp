// nvthreads check, and its repair.
#include <filesystem>
#include <memory>

#include "tool/canaries.h"
#include "tool/copy.h"
#include "tool/examination.h"
#include "tool/flags.h"
#include "tool/report.h"

namespace nv::tool {
namespace {

constexpr size_t kMostFindings = 100;

void print_json(const Examination& examination, const std::string& backup) {
  std::cout << "{\"pages\": " << examination.pages << ", \"objects\": " << examination.census.objects.size()
            << ", \"repaired\": " << std::boolalpha << !backup.empty()
            << ", \"backup\": " << json_string(backup) << ", \"notes\": ";
  print_json_array(examination.notes, [](const std::string& note) { std::cout << json_string(note); });
  std::cout << ", \"findings\": ";
  print_json_array(examination.findings, [](const Finding& finding) {
    std::cout << "{\"damage\": " << json_string(finding.damage)
              << ", \"remedy\": " << json_string(finding.remedy) << '}';
  });
  std::cout << "}\n";
}

void print_for_people(const std::string& path, const Examination& examination) {
  std::cout << printable(path) << ": "
            << (examination.findings.empty() ? "sound" : counted(examination.findings.size(), "finding"))
            << " (checked the log, " << counted(examination.pages, "page") << ", "
            << counted(examination.census.blocks.size(), "block") << " and "
            << counted(examination.census.objects.size(), "name") << ")\n";
  for (const std::string& note : examination.notes) std::cout << "  note: " << note << '\n';
  print_some(examination.findings, kMostFindings, [](const Finding& finding) {
    std::cout << printable(finding.damage) << "\n    repair: " << finding.remedy;
  });
}

std::string free_path_beside(const std::string& store) {
  const std::string first = std::filesystem::canonical(store).string() + ".before-repair";
  std::string path = first;
  for (int number = 2; std::filesystem::exists(path); ++number) path = first + "." + std::to_string(number);
  return path;
}

bool back_up(const store::Directory& store, const std::string& path, store::Error& error) {
  store::Directory backup;
  if (!open_new_directory(path, backup, error)) return false;
  return copy_files(store, backup, error) || (backup.remove(), false);
}

// The store is written anew from the backup, which also moves it off any bad sectors.
bool rebuild(store::Directory& store, const std::string& backup, store::Error& error) {
  Examination examination;
  const auto snapshot = std::make_unique<store::Snapshot>();
  if (!snapshot->open(backup.c_str(), error, &examination)) return false;
  Census census;
  take_census(*snapshot, census, error);
  audit_canaries(*snapshot, census);
  for (size_t file = 0; file < store::kFileCount; ++file) {
    store.remove_file(static_cast<store::FileId>(file));
    if (!store.sync(error)) return false;
  }
  Copy copy(store);
  return copy.update(*snapshot, true, error) &&
         std::ranges::all_of(census.edits, [&](const Edit& edit) { return copy.apply(edit, error); }) &&
         copy.finish(error);
}

int repair(const Flags& flags) {
  const std::string& path = flags.operand(0);
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  store::Error error;
  store::Directory store;
  Examination examination;
  const auto snapshot = std::make_unique<store::Snapshot>();
  if (!store.open(path.c_str(), store::Access::kUpdate, settings->wait, nullptr, error) ||
      !snapshot->open(path.c_str(), error, &examination, true))
    return complain(error);
  examination.examine(*snapshot);
  if (!flags.has("json")) print_for_people(path, examination);
  std::string backup;
  if (!examination.findings.empty()) {
    backup = flags.has("backup") ? flags.value("backup") : free_path_beside(path);
    if (!flags.has("json"))
      std::cout << "Copying the store as it is to " << printable(backup) << ", then making those repairs."
                << std::endl;
    if (!back_up(store, backup, error))
      return complain(kFailed, std::string(error.message.view()) +
                                   "; nothing was changed, and --backup chooses another place");
    if (!rebuild(store, backup, error))
      return complain(kFailed, std::string(error.message.view()) + "; the store as it was is in " + backup);
    if (!flags.has("json")) std::cout << printable(path) << ": repaired\n";
  }
  if (flags.has("json")) print_json(examination, backup);
  return kFine;
}

}  // namespace

int check(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json", "repair"}, {"backup"}, {"store"}})) return *status;
  if (flags.has("repair")) return repair(flags);
  if (flags.has("backup")) return complain_of_usage("--backup goes with --repair");
  Examination examination;
  store::Error error;
  const auto examine = [&](const store::Snapshot& snapshot) { return examination.examine(snapshot), true; };
  if (!read_consistently(flags.operand(0), error, examine, &examination)) return complain(error);
  flags.has("json") ? print_json(examination, "") : print_for_people(flags.operand(0), examination);
  return examination.findings.empty() ? kFine : kFailed;
}

}  // namespace nv::tool
