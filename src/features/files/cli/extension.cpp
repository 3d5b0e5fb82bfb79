// How mapped files join the commands.
#include "cli/extension.h"

#include <filesystem>

#include "cli/report.h"
#include "features/files/options.h"
#include "features/files/stored/claim.h"
#include "features/files/stored/record.h"
#include "features/files/stored/recovery.h"

namespace nv::files {
namespace {

Record read_record(cli::Reader& reader, const cli::Census& census, const cli::NamedObject& object) {
  if (object.version == kCopyInHeap) return reader.read<Record>(object.address);
  const auto copy = census.unlisted.find(reader.read<Listing>(object.address).segment);
  return copy != census.unlisted.end() && is_file_segment(copy->first) ? copy->second.read<Record>(reader, 0)
                                                                       : Record{};
}

struct Summary final : cli::Section {
  void add_to(os::Json& json) const override {
    json.add_objects("files", files,
                     [&](const Record& file) { json.add("path", file.path.view(), "size", file.size); });
  }

  void print_lines() const override {
    for (const Record& file : files)
      std::cout << "file     " << cli::printable(file.path.view()) << ", " << cli::human_size(file.size)
                << '\n';
  }

  std::vector<Record> files;  // Those that the store has yet to write back.
};

struct WritingBack final : cli::RecoveryStep, Listener {
  bool run(store::Store& store, store::Error& error) override {
    return write_files_back(store, recovery, error);
  }
  void wrote(const char* path, bool was_extracted) override {
    (was_extracted ? extracted : written).emplace_back(path);
  }
  bool has_done_something() const override { return !written.empty() || !extracted.empty(); }

  void add_to(os::Json& json) const override {
    if (!written.empty()) json.add("written", written);
    if (!extracted.empty()) json.add("extracted", extracted);
  }

  void print_lines() const override {
    for (const std::string& path : written) std::cout << "  wrote back " << cli::printable(path) << '\n';
    for (const std::string& path : extracted) std::cout << "  extracted " << cli::printable(path) << '\n';
  }

  Recovery recovery;
  os::File claim;
  std::vector<std::string> written;
  std::vector<std::string> extracted;
};

class Extension final : public cli::Extension {
  std::optional<size_t> largest_size_of(store::SegmentId segment) override {
    return is_file_segment(segment) ? std::optional(store::kLargestSegment) : std::nullopt;
  }

  bool holds_no_pointers(const cli::NamedObject& object) override {
    return is_file_object(object.name, object.version);
  }

  void add_flags(std::string_view command, cli::Syntax& syntax) override {
    if (command == "recover") syntax.valued.emplace_back("extract");
  }

  void summarise(cli::Reader& reader, const cli::Census& census, cli::Sections& sections) override {
    auto summary = std::make_unique<Summary>();
    for (const cli::NamedObject& object : census.objects) {
      if (!is_file_object(object.name, object.version)) continue;
      if (const Record file = read_record(reader, census, object); file.has_claim())
        summary->files.push_back(file);
    }
    sections.push_back(std::move(summary));
  }

  const char* plan_recovery(const cli::Flags& flags, const config::Settings& settings,
                            std::unique_ptr<cli::RecoveryStep>& step) override {
    auto writing = std::make_unique<WritingBack>();
    writing->recovery.wait = settings.wait;
    writing->recovery.listener = writing.get();
    if (flags.has("extract")) {
      writing->recovery.extract_to = flags.value("extract").c_str();
      if (std::error_code ignored; !std::filesystem::is_directory(flags.value("extract"), ignored))
        return "--extract needs a directory that exists";
    }
    claim(flags.operand(0).c_str(), writing->claim, settings.wait);
    step = std::move(writing);
    return nullptr;
  }

  // A file commits with the named memory, and its state would be in no snapshot once it was overwritten.
  const char* why_no_restore(const store::Snapshot& state) override {
    cli::Reader reader(state);
    const auto read = [&](ByteRange range, void* copy) {
      reader.read(range.begin, copy, range.size());
      return true;
    };
    const auto is_file = [](const heap::NameRecord& record, std::string_view name) {
      return is_file_object(name, record.version);
    };
    return heap::walk_names(state.area_sizes()[store::kNameArea], read, is_file)
               ? "it has managed mapped files (NVTHREADS_FILES), which would not go back with it"
               : nullptr;
  }

  const char* why_no_crashtest() override {
    return options.globs.empty()
               ? nullptr
               : "crashtest cannot be combined with NVTHREADS_FILES: it would change the real files";
  }

  // A script may change its directory before it starts the program that has the files.
  void before_running() override {
    std::error_code error;
    const std::string here = std::filesystem::current_path(error).string() + "/";
    const char* globs = std::getenv("NVTHREADS_FILES");
    if (globs == nullptr || globs[0] == '\0' || error || here.find_first_of(":*?[\\%") != std::string::npos)
      return;
    std::string anchored;
    for (std::string_view rest = globs; !rest.empty();) {
      const std::string_view glob = os::take_until(rest, ':');
      const bool is_relative = glob.find('/') != std::string_view::npos && !glob.starts_with('/');
      anchored.append(anchored.empty() ? "" : ":").append(is_relative ? here : "").append(glob);
    }
    setenv("NVTHREADS_FILES", anchored.c_str(), 1);
    for (const char* variable : {"NVTHREADS_STORE", "NVTHREADS_REPLICA"}) {
      const char* path = std::getenv(variable);
      if (path != nullptr && path[0] != '\0' && path[0] != '/') setenv(variable, (here + path).c_str(), 1);
    }
  }

} extension;
NV_EXTENSION(extension);

}  // namespace
}  // namespace nv::files
