#include "store/holds/restore.h"

#include "os/boxed.h"
#include "store/holds/draft.h"
#include "store/holds/snapshots.h"

namespace nv::store {
namespace {

// Until it is committed, nothing has changed.
bool write_draft(Store& store, const Snapshot& wanted, PageRuns& pages, Error& error) {
  constexpr size_t kStep = Draft::kGroupSize;
  const os::Boxed<Draft> draft;
  pages.add_between(store.directory().superblock().area_sizes, wanted.area_sizes());
  if (!draft->start(store, error)) return false;
  Address done = kBase;
  for (const PageRun& run : pages.sorted()) {
    ByteRange left{std::max(done, align_down(run.range().begin, kStep)), align_up(run.range().end, kStep)};
    for (done = left.end; !left.empty(); left.begin += kStep) {
      left.begin = align_down(std::min(wanted.next_data(left), store.image().next_data(left)), kStep);
      if (left.empty()) break;
      if (!draft->copy_group(wanted, page_of(left.begin), page_of(left.begin), error)) return false;
    }
  }
  return draft->seal(error);
}

}  // namespace

bool overwrite(Store& store, const Snapshot& wanted, PageRuns& pages, Error& error) {
  return write_draft(store, wanted, pages, error) &&
         store.commit_draft(wanted.directory().superblock(), wanted.area_sizes(), error);
}

bool restore_snapshot(Store& store, const char* name, const char* left_as, Error& error) {
  const Place place = store.place();
  const char* lead = store.mirrors().lead().directory.path().c_str();
  const os::Boxed<Snapshot> wanted;
  PageRuns pages;
  {
    const os::Boxed<Snapshot> present;
    if (!wanted->hold(lead, {name}, error) || !present->hold(lead, {}, error)) return false;
    wanted->add_differences(*present, pages);
  }
  if (!take_snapshot(place, left_as, error)) return false;
  if (write_draft(store, *wanted, pages, error))
    return store.commit_draft(wanted->directory().superblock(), wanted->area_sizes(), error);
  Error later;
  remove_snapshot(place, left_as, later);
  return false;
}

}  // namespace nv::store
