// A libFuzzer target for all that parses a store: recovery, reading, holds, and the audits of check and gc.
//
// Besides not crashing, a repair must leave nothing to find, and freeing the garbage must leave no more.
//
// An input is the bytes that matter of the store in NVFUZZ_STORE, laid end to end, with a header in front.
// The header can have checksums made right again, so that mutations reach the code behind them, and can cut a
// file short. Started with NVFUZZ_SEED naming a file, it writes the unchanged store there as a first input.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "cli/audit/census.h"
#include "cli/audit/examination.h"
#include "cli/audit/sweep.h"
#include "cli/copy.h"
#include "store/checksum.h"
#include "store/holds/restore.h"
#include "store/holds/snapshots.h"

namespace nv::store {
namespace {

namespace fs = std::filesystem;
using Files = std::map<FileId, std::string>;

struct Header {
  uint8_t unsealed;  // A bit for each of: the superblock, the held file, the log, the image and the holds.
  uint8_t cut_file;  // None if it is no file's number.
  uint16_t cut_size;
};

struct Piece {
  FileId file;
  ByteRange range;
};

Files original;
std::vector<Piece> pieces;
fs::path scratch;
// The store may have one snapshot, whose bytes are filed under kNewSnapshot.
constexpr const char* kSnapshot = "seed";
std::string snapshot_file;

template <class T>
T& view(std::string& bytes, size_t offset = 0) {
  return *reinterpret_cast<T*>(&bytes[offset]);
}

// The lines that are not zeros or other filling, and one more after each run of them.
void find_pieces(FileId file, size_t from, size_t most, size_t end = SIZE_MAX) {
  const std::string& bytes = original[file];
  for (size_t offset = from, taken = 0; offset < std::min(end, bytes.size()) && taken < most;
       offset += kLineSize) {
    const size_t start = offset == 0 ? 0 : offset - kLineSize;
    const std::string_view lines = std::string_view(bytes).substr(start, offset + kLineSize - start);
    if (lines.find_first_not_of(lines[0]) == std::string::npos) continue;
    pieces.push_back({file, {offset, std::min(offset + kLineSize, bytes.size())}});
    taken += kLineSize;
  }
}

// Some of each, which takes in the table, the metadata and the objects that hold pointers.
void find_pieces_of_extents() {
  for (size_t extent = 0; extent < original[FileId::kExtents].size(); extent += kExtentSize)
    find_pieces(FileId::kExtents, extent, 768, extent + kExtentSize);
}

// seal() knows only the current format.
void update_superblock() {
  Directory directory;
  Error error;
  if (!directory.open(std::getenv("NVFUZZ_STORE"), Access::kRead, {}, nullptr, error) ||
      !directory.read_superblock(error))
    os::fatal(error.message.view());
  std::string& bytes = original[FileId::kSuperblock];
  bytes.resize(kPageSize + sizeof(Superblock));
  (view<Superblock>(bytes) = directory.superblock()).version = kFormatVersion;
}

void seal_log(std::string& log, uint64_t generation) {
  for (const Piece& piece : pieces) {
    for (size_t offset = piece.range.begin; piece.file == FileId::kLog && offset < piece.range.end;
         offset += 8) {
      auto& record = view<Record>(log, offset);
      if (record.position.offset() == offset && record.size() <= log.size() - offset)
        record.checksum = record_checksum(record, record.regions(), checksum(record.changes()), generation);
    }
  }
}

void seal_holds(Files& files) {
  std::string& index = files[FileId::kKeptIndex];
  for (SlotIndex slot = 0; slot < index.size() / sizeof(KeptEntry); ++slot) {
    auto& entry = view<KeptEntry>(index, slot * sizeof(KeptEntry));
    entry = sealed(entry, slot);
  }
  const std::span bytes = std::as_bytes(std::span(files[FileId::kNewSnapshot]));
  auto& header = view<SnapshotHeader>(files[FileId::kNewSnapshot]);
  header.changes_checksum = checksum(bytes.subspan(sizeof header));
  header.checksum = checksum(bytes.first(sizeof header).subspan(sizeof header.checksum));
}

void seal(Files& files, uint8_t unsealed) {
  auto& superblock = view<Superblock>(files[FileId::kSuperblock]);
  const std::span held = std::as_bytes(std::span(files[FileId::kPending1]));
  if ((unsealed & 2) == 0)
    superblock.pending_checksum = checksum(held.first(std::min(held.size(), superblock.pending_size)));
  if ((unsealed & 4) == 0) seal_log(files[FileId::kLog], superblock.generation);
  if ((unsealed & 16) == 0 && !snapshot_file.empty()) seal_holds(files);
  for (const Area& area : kAreas) {
    for (const Piece& piece : pieces) {
      const size_t page = piece.range.begin / kPageSize;
      if ((unsealed & 8) == 0 && piece.file == area.file)
        view<uint64_t>(files[area.sums_file], 8 * page) =
            page_checksum(view<Page>(files[area.file], page * kPageSize));
    }
  }
  if ((unsealed & 1) != 0) return;
  superblock.checksum = checksum_of(superblock);
  view<Superblock>(files[FileId::kSuperblock], kPageSize) = superblock;
}

// The largest size removes the file.
void cut_short(Files& files, const Header& header) {
  const auto file = files.find(static_cast<FileId>(header.cut_file));
  if (file == files.end()) return;
  if (header.cut_size == UINT16_MAX) {
    files.erase(file);
  } else {
    file->second.resize(header.cut_size * (1 + file->second.size() / UINT16_MAX));
  }
}

void write_store(const Files& files) {
  remove_all(scratch);
  create_directory(scratch);
  for (const auto& [id, bytes] : files) {
    const fs::path path = scratch / (id == FileId::kNewSnapshot ? snapshot_file : name_of(id));
    std::ofstream file(path, std::ios::binary);
    for (size_t offset = 0; offset < bytes.size(); offset += kPageSize) {
      const std::string_view page = std::string_view(bytes).substr(offset, kPageSize);
      if (page.size() < kPageSize || !os::is_zero(page.data(), kPageSize))
        file.seekp(static_cast<std::streamoff>(offset)) << page;
    }
    file.close();
    resize_file(path, bytes.size());
  }
}

void require(bool holds, const char* what, const Error& error) {
  if (holds) return;
  std::cerr << what << ": " << error.message.view() << '\n';
  std::abort();
}

// Returns a summary of a store that is sound.
std::optional<std::string> examine() {
  Error error;
  cli::Examination examination;
  const auto snapshot = std::make_unique<Snapshot>();
  if (!snapshot->open(scratch.c_str(), error, &examination)) return std::nullopt;
  examination.examine(*snapshot);
  cli::Reachability reachability;
  find_unreachable(*snapshot, examination.census, reachability, error);
  if (!examination.findings.empty()) return std::nullopt;
  std::ostringstream summary;
  summary << examination.pages << ' ' << examination.census.blocks.size() << ' '
          << reachability.unreachable.size();
  for (const cli::NamedObject& object : examination.census.objects)
    summary << object.name << object.address << object.size;
  return summary.str();
}

void require_no_findings(const fs::path& path, bool nor_garbage, const char* what) {
  Error error;
  cli::Census census;
  cli::Reachability reachability;
  const auto snapshot = std::make_unique<Snapshot>();
  require(snapshot->open(path.c_str(), error) && take_census(*snapshot, census, error), what, error);
  if (!census.findings.empty()) require(error.set(EIO, census.findings[0].damage), what, error);
  require(!nor_garbage ||
              (find_unreachable(*snapshot, census, reachability, error) && reachability.unreachable.empty()),
          what, error);
}

// Returns false if there is nothing to repair from.
bool repair_to(const fs::path& path) {
  Error error;
  cli::Examination examination;
  const auto snapshot = std::make_unique<Snapshot>();
  if (!snapshot->open(scratch.c_str(), error, &examination)) return false;
  take_census(*snapshot, examination.census, error);
  audit_canaries(*snapshot, examination.census);
  Directory directory;
  cli::Copy copy(directory);
  return cli::open_new_directory(path, directory, error) && copy.update(*snapshot, true, error) &&
         std::ranges::all_of(examination.census.edits,
                             [&](const auto& edit) { return copy.apply(edit, error); }) &&
         copy.finish(error);
}

void collect_garbage(const fs::path& path) {
  Error error;
  cli::Census census;
  cli::Reachability reachability;
  cli::Sweep sweep;
  const auto store = std::make_unique<Store>();
  auto snapshot = std::make_unique<Snapshot>();
  require(store->open(path.c_str(), {Access::kUpdate}, error) &&
              snapshot->open(path.c_str(), error, nullptr, true) && take_census(*snapshot, census, error) &&
              find_unreachable(*snapshot, census, reachability, error) &&
              sweep.plan(*snapshot, census, reachability.unreachable, error) &&
              (snapshot.reset(), sweep.commit(*store, error)),
          "gc failed on a repaired store", error);
}

void try_maintenance() {
  const fs::path repaired = scratch / "repaired";
  if (!repair_to(repaired)) return;
  require_no_findings(repaired, false, "a repair left damage");
  collect_garbage(repaired);
  require_no_findings(repaired, true, "gc left damage or garbage");
}

void try_store() {
  const std::optional<std::string> before = examine();
  Error error;
  const bool opened = std::make_unique<Store>()->open(scratch.c_str(), {Access::kUpdate}, error);
  require(opened || error.message.view().find(scratch.c_str()) != std::string::npos,
          "an error does not name the store", error);
  require(opened || !before, "check passed a store that does not open", error);
  require(!before || examine() == before, "recovery did not give what check saw", error);
}

// A sum over a snapshot's pages, unless one cannot be read.
std::optional<uint64_t> digest_of(const char* name) {
  Error error;
  const auto snapshot = std::make_unique<Snapshot>();
  if (!snapshot->hold(scratch.c_str(), {name}, error)) return std::nullopt;
  cli::Run run;
  uint64_t digest = 0;
  const auto add = [&](ByteRange range) {
    if (!run.read(*snapshot, range, error)) return false;
    for (size_t i = 0; i < run.pages.size(); ++i) digest += run.sums[i] * (page_of(range.begin) + i);
    return true;
  };
  for (size_t area = 0; area < kAreaCount; ++area) {
    if (!cli::for_each_data(*snapshot, cli::used_part(*snapshot, area), add)) return std::nullopt;
  }
  return digest;
}

// Entries that are sealed and wrong make a wrong snapshot, but can still be listed, restored and removed.
void try_holds() {
  if (snapshot_file.empty()) return;
  Error error;
  Holdings holdings;
  list_holdings(scratch.c_str(), holdings, error);
  verify_snapshot(scratch.c_str(), kSnapshot, error);
  digest_of(kSnapshot);
  if (const auto store = std::make_unique<Store>(); store->open(scratch.c_str(), {Access::kUpdate}, error))
    restore_snapshot(*store, kSnapshot, "left", error);
  digest_of(nullptr);
  remove_snapshot({scratch.c_str()}, kSnapshot, error);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  for (size_t number = 0; number < kFileCount; ++number) {
    std::ifstream file(fs::path(std::getenv("NVFUZZ_STORE")) / kFileNames[number], std::ios::binary);
    if (file) original[static_cast<FileId>(number)].assign(std::istreambuf_iterator<char>(file), {});
  }
  for (const auto& entry : fs::directory_iterator(std::getenv("NVFUZZ_STORE"))) {
    if (entry.path().extension() != std::string(".") + kSnapshot) continue;
    snapshot_file = entry.path().filename();
    std::ifstream file(entry.path(), std::ios::binary);
    original[FileId::kNewSnapshot].assign(std::istreambuf_iterator<char>(file), {});
  }
  update_superblock();
  find_pieces(FileId::kSuperblock, 0, 384, kPageSize);
  if (!snapshot_file.empty()) {
    for (const FileId file : {FileId::kNewSnapshot, FileId::kKeptIndex, FileId::kKept})
      find_pieces(file, 0, kKiB);
  }
  find_pieces(FileId::kLog,
              align_down(view<Superblock>(original[FileId::kSuperblock]).anchor.bytes, kLineSize), 4 * kKiB);
  for (const FileId file : {FileId::kPending1, FileId::kSpans, FileId::kNames, FileId::kHeap})
    find_pieces(file, 0, kKiB);
  find_pieces_of_extents();
  scratch = fs::temp_directory_path() / ("nvfuzz." + std::to_string(os::sys(SYS_getpid)));
  std::atexit([] { remove_all(scratch); });
  if (const char* path = std::getenv("NVFUZZ_SEED")) {
    std::ofstream seed(path, std::ios::binary);
    seed << std::string("\0\xff\0\0", sizeof(Header));
    for (const Piece& piece : pieces)
      seed << original[piece.file].substr(piece.range.begin, piece.range.size());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Header header{};
  if (size < sizeof header) return 0;
  std::memcpy(&header, data, sizeof header);
  std::string_view input(reinterpret_cast<const char*>(data) + sizeof header, size - sizeof header);
  Files files = original;
  for (const Piece& piece : pieces)
    input.remove_prefix(input.copy(&files[piece.file][piece.range.begin], piece.range.size()));
  seal(files, header.unsealed);
  cut_short(files, header);
  write_store(files);
  try_maintenance();
  try_store();
  try_holds();
  return 0;
}

}  // namespace nv::store
