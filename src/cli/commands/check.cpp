// nvthreads check, and its repair.
#include <filesystem>
#include <memory>

#include "cli/audit/census.h"
#include "cli/audit/examination.h"
#include "cli/extension.h"
#include "cli/replica.h"
#include "cli/report.h"
#include "cli/whole_copy.h"
#include "os/json.h"
#include "store/holds/snapshot_files.h"

namespace nv::cli {
namespace {

constexpr size_t kMostFindings = 100;

void print_json(const Examination& examination, const std::string& backup, uint64_t restored = 0) {
  os::Json json;
  json.add("pages", examination.pages, "objects", examination.census.objects.size(), "snapshots",
           examination.snapshots, "repaired", !backup.empty() || restored != 0, "restored", restored,
           "backup", backup, "notes", examination.notes);
  json.add_objects("findings", examination.findings, [&](const Finding& finding) {
    json.add("damage", finding.damage, "remedy", finding.remedy);
  });
  std::cout << json.finish();
}

void print_for_people(const std::string& path, const Examination& examination) {
  std::cout << printable(path) << ": "
            << (examination.findings.empty() ? "sound" : counted(examination.findings.size(), "finding"))
            << " (checked the log, " << counted(examination.pages, "page") << ", "
            << counted(examination.census.blocks.size(), "block") << " and "
            << counted(examination.census.objects.size(), "name")
            << (examination.snapshots != 0 ? ", with " + counted(examination.snapshots, "snapshot") : "")
            << ")\n";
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

bool empty(const store::Directory& store, store::Error& error) {
  for (size_t file = 0; file < store::kFileCount; ++file) {
    if (static_cast<store::FileId>(file) == store::FileId::kLock) continue;
    store.remove_file(static_cast<store::FileId>(file));
    if (!store.sync(error)) return false;
  }
  return remove_snapshot_files(store, error);
}

// The store is written anew from the backup, which also moves it off any bad sectors.
bool rebuild(store::Directory& store, const std::string& backup, const std::vector<SnapshotSource>& snapshots,
             store::Error& error) {
  Examination examination;
  const auto snapshot = std::make_unique<store::Snapshot>();
  if (!snapshot->open(backup.c_str(), error, &examination)) return false;
  Census census;
  take_census(*snapshot, census, error);
  audit_canaries(*snapshot, census);
  const auto fill = [&](Copy& copy) {
    return copy.update(*snapshot, true, error) &&
           std::ranges::all_of(census.edits, [&](const Edit& edit) { return copy.apply(edit, error); });
  };
  return empty(store, error) && write_store(store, fill, snapshots, error);
}

// The replica has nothing more to give, and must not be taken for a copy of what the repair makes.
bool set_aside(const std::string& replica, bool quiet, store::Error& error) {
  store::Directory directory;
  if (!directory.open(replica.c_str(), store::Access::kCreate, {}, nullptr, error)) return false;
  const std::string backup = free_path_beside(replica);
  if (!quiet) std::cout << "Copying the replica as it is to " << printable(backup) << '.' << std::endl;
  return back_up(directory, backup, error) && empty(directory, error);
}

// Repairs one mirror by itself, which can lose data. Leaves `backup` empty if there was nothing to do.
int salvage(const Flags& flags, const Pair& pair, size_t mirror, Duration wait, Examination& examination,
            std::string& backup) {
  const std::string& path = pair.path(mirror);
  store::Error error;
  store::Directory store;
  const auto snapshot = std::make_unique<store::Snapshot>();
  if (!store.open(path.c_str(), store::Access::kUpdate, wait, nullptr, error) ||
      !snapshot->open(path.c_str(), error, &examination, true))
    return complain(error);
  examination.examine(*snapshot);
  examination.examine_snapshots(path);
  if (!is_understood(*snapshot, examination.census, error)) return complain(error);
  if (!flags.has("json")) print_for_people(path, examination);
  if (examination.findings.empty()) return kFine;
  if (snapshot->directory().superblock().holds_job != 0)
    return complain(
        kFailed,
        path + " holds a job, which would go on wrongly without what is damaged; nothing was changed");
  if (!pair.has_replica() &&
      snapshot->directory().superblock().lineage.standing == store::Standing::kPaired) {
    return complain(kFailed,
                    path +
                        " is one of a pair, and may be repaired without loss: give --replica the other, or a "
                        "new directory if that is lost; nothing was changed");
  }
  backup = flags.has("backup") ? flags.value("backup") : free_path_beside(path);
  if (!flags.has("json"))
    std::cout << "Copying the store as it is to " << printable(backup) << ", then making those repairs."
              << std::endl;
  if (!back_up(store, backup, error))
    return complain(kFailed, std::string(error.message.view()) +
                                 "; nothing was changed, and --backup chooses another place");
  std::vector<SnapshotSource> snapshots;
  for (const store::Holding& sound : examination.sound_snapshots) snapshots.push_back({backup, sound});
  if ((pair.has_replica() && !set_aside(pair.path(1 - mirror), flags.has("json"), error)) ||
      !rebuild(store, backup, snapshots, error))
    return complain(kFailed, std::string(error.message.view()) + "; the store as it was is in " + backup);
  return kFine;
}

// Fails with EIO if something is damaged on both mirrors.
bool scrub(const Pair& pair, uint64_t& restored, store::Error& error) {
  const auto store = std::make_unique<store::Store>();
  const bool scrubbed =
      pair.open(*store, error, true) && std::ranges::all_of(extensions(), [&](Extension* extension) {
        return extension->scrub(*store, error);
      });
  restored += store->mirrors().repairs();
  return scrubbed;
}

int repair(const Flags& flags, const Pair& pair, Duration wait) {
  store::Error error;
  uint64_t restored = 0;
  const bool scrubbed = !pair.has_replica() || scrub(pair, restored, error);
  if (!scrubbed && error.code != EIO) return complain(error);
  store::Pairing pairing;
  if (store::Error later; !scrubbed && !pair.look(pairing, later) && later.code != EIO)
    return complain(later);
  Examination examination;
  std::string backup;
  if (const int status = salvage(flags, pair, pairing.lead, wait, examination, backup)) return status;
  if (backup.empty()
          ? !scrubbed
          : pair.has_replica() && !pair.led_by(pairing.lead).open(*std::make_unique<store::Store>(), error))
    return complain(error);
  if (flags.has("json")) {
    print_json(examination, backup, restored);
  } else if (!backup.empty() || restored != 0) {
    std::cout << printable(pair.path(0)) << ": repaired\n";
  }
  return kFine;
}

bool examine(const std::string& path, Examination& examination, store::Error& error) {
  const auto work = [&](const store::Snapshot& snapshot) {
    examination.examine(snapshot);
    return is_understood(snapshot, examination.census, error);
  };
  if (!read_consistently(path, error, work, &examination)) return false;
  examination.examine_snapshots(path);
  return true;
}

// Each mirror is examined by itself, so this cannot tell whether both are damaged in the same place.
bool examine_pair(const Pair& pair, Examination& examination, store::Error& error) {
  store::Pairing pairing;
  if (!pair.look(pairing, error) || !examine(pair.path(pairing.lead), examination, error)) return false;
  const std::string& other = pair.path(1 - pairing.lead);
  if (!pairing.in_step) {
    const bool is_stale = pairing.found[1 - pairing.lead] == store::Found::kWhole;
    examination.findings.push_back({other + (is_stale ? " is out of date" : " is missing or incomplete"),
                                    "copy " + pair.path(pairing.lead) + " to it"});
    return true;
  }
  Examination second;
  if (!examine(other, second, error)) return false;
  examination.pages += second.pages;
  examination.findings.insert(examination.findings.end(), second.findings.begin(), second.findings.end());
  for (const std::string& note : second.notes)
    examination.notes.push_back(("in " + other).append(", ").append(note));
  for (Finding& finding : examination.findings)
    finding.remedy = "take it from the other mirror; if that is damaged too, " + finding.remedy;
  return true;
}

}  // namespace

int check(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json", "repair"}, {"backup", "replica"}, {"store"}}))
    return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const Pair pair(flags, *settings);
  if (flags.has("repair")) return repair(flags, pair, settings->wait);
  if (flags.has("backup")) return complain_of_usage("--backup goes with --repair");
  Examination examination;
  store::Error error;
  if (!(pair.has_replica() ? examine_pair(pair, examination, error)
                           : examine(pair.path(0), examination, error)))
    return complain(error);
  flags.has("json") ? print_json(examination, "") : print_for_people(flags.operand(0), examination);
  return examination.findings.empty() ? kFine : kFailed;
}

}  // namespace nv::cli
