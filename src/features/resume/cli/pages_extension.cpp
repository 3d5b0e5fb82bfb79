// What nvthreads check and doctor say of a job's pages.
#include "cli/extension.h"
#include "features/resume/stored/page_scan.h"
#include "features/resume/stored/slot_file.h"

namespace nv::resume {
namespace {

class PagesExtension final : public cli::Extension {
  uint64_t examine(cli::Reader& reader, std::vector<cli::Finding>& findings,
                   std::vector<std::string>& notes) override {
    const store::Snapshot& snapshot = reader.snapshot();
    if (snapshot.directory().superblock().holds_job == 0) return 0;
    if (snapshot.in_use()) {
      notes.emplace_back("the job is running, and reuses the slots of job.pages, so they were not checked");
      return 0;
    }
    store::Error error;
    JobMap map;
    const auto read = [&](store::PageIndex first, std::span<store::Page> pages) {
      reader.read(store::address_of_page(first), pages.data(), pages.size_bytes());
      return reader.is_sound(error);
    };
    // Damage to the map has been found already.
    if (!map.read(snapshot.area_sizes(), read)) return 0;
    os::File file;
    snapshot.directory().open_file(store::FileId::kBulk, false, file, error);
    std::vector<store::Page> pages(kChunkPages);
    uint64_t stored = 0;
    uint64_t damaged = 0;
    for (const StoredChunk& chunk : map.chunks()) {
      stored += std::popcount(chunk.stored());
      damaged += std::popcount(read_slots(file, chunk, chunk.stored(), ChunkPages(pages)));
    }
    if (damaged != 0 && !report_damaged_slots(snapshot.directory(), damaged, error))
      findings.push_back({std::string(error.message.view()), "none; the job must start again"});
    return stored;
  }

  bool scrub(store::Store& store, store::Error& error) override {
    if (store.directory().superblock().holds_job == 0) return true;
    JobMap map;
    const auto read = [&](store::PageIndex first, std::span<store::Page> pages) {
      return store.image().read_verified(first, pages, error);
    };
    const bool is_whole = map.read(store.directory().superblock().area_sizes, read) &&
                          (map.is_foreign() || scrub_chunks(store.mirrors(), map, error));
    store.mirrors().report_repairs(true);
    return is_whole;
  }

  void add_abilities(std::vector<cli::Ability>& abilities) override {
    os::File watcher;
    abilities.push_back({"write_tracking", "write tracking for jobs", open_watcher(watcher) == 0, false,
                         "a pause compares checksums; tracking takes Linux 6.7 and userfaultfd"});
  }
} pages_extension;
NV_EXTENSION(pages_extension);

}  // namespace
}  // namespace nv::resume
