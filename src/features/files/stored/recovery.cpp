#include "features/files/stored/recovery.h"

#include "features/files/store_mark.h"
#include "features/files/stored/claim.h"
#include "features/files/stored/stored_copy.h"
#include "os/files/paths.h"
#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::files {
namespace {

bool find_objects(const store::Store& store, os::Array<heap::NameRecord>& objects, bool& has_others,
                  store::Error& error) {
  alignas(store::Page) heap::NameRecord names[kPageSize / sizeof(heap::NameRecord)];
  const size_t size = store.directory().superblock().area_sizes[store::kNameArea];
  for (size_t offset = 0; offset < size; offset += kPageSize) {
    if (!read_image(store, ByteRange::sized(heap::kNameRange.begin + offset, kPageSize), names, error))
      return false;
    for (const heap::NameRecord& name : names) {
      const bool is_file = name.is_plausible() && name.long_text() == 0 &&
                           name.object % (name.version == kCopyInHeap ? kPageSize : sizeof(Listing)) == 0 &&
                           is_file_object({name.text, name.length}, name.version);
      if (is_file) objects.push_back(name);
      has_others |= !is_file && name.object != 0;
    }
  }
  return true;
}

// Through the log, as any other change to the image. The store is then open and not started, as before.
bool enter_stage(store::Store& store, Address object, Stage stage, store::Error& error) {
  const store::Page page{static_cast<uint64_t>(stage)};
  const store::ByteMasks masks{0xff};
  alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
  const std::span bytes(buffer, store::encode_write(buffer, store::page_of(object), page, 1, masks).size);
  std::construct_at(&store.log());
  if (!store.start(ByteRange::sized(0, store::kMaxLogSize), false, error)) return false;
  {
    const os::Locked locked(store.log());
    store.log().append(store::RecordKind::kChanges, {},
                       {bytes, store::checksum(bytes), store::Reach::kDescriptor});
  }
  return store.directory().check(store.log().sync(), "write", store::FileId::kLog, error) &&
         store.finish(error);
}

// Always false.
bool advise(const store::Store& store, store::Error& error) {
  error.message.add(". The store ", store.directory().path(),
                    " keeps the program's version: put the cause right ",
                    "and run nvthreads recover, or take it out with nvthreads recover --extract DIRECTORY");
  return false;
}

bool extract(const WriteBack& copy, const Recovery& recovery, store::Error& error) {
  const std::string_view original = copy.record().path.view();
  const os::Text path = os::Text::of(recovery.extract_to, "/", os::base_name_of(original));
  if (!copy.extract(path, error)) return false;
  if (recovery.listener != nullptr) recovery.listener->wrote(path.c_str(), true);
  return true;
}

// A backup of a store names the files that the original's program may still be using.
bool claim_file(const os::Text& path, Duration wait, os::File& socket, store::Error& error) {
  return claim(path.c_str(), socket, wait) || error.set(ETXTBSY, "another program has mapped ", path);
}

bool write_one_back(store::Store& store, const heap::NameRecord& name, const Recovery& recovery,
                    store::Error& error) {
  StoredCopy memory(store);
  if (!memory.find(name, error)) return false;
  const os::Text place = store.directory().real_path();
  WriteBack copy(memory, memory.start(), place.c_str(), recovery.tap);
  if (!copy.load(error)) return false;
  const Stage stage = copy.record().stage;
  if (!copy.record().has_claim()) return true;
  const Address object = memory.place_of_record();
  if (recovery.extract_to != nullptr)
    return extract(copy, recovery, error) && enter_stage(store, object, Stage::kDone, error);
  const Verdict verdict = copy.examine(error);
  os::File socket;
  if (verdict == Verdict::kRefused || (verdict == Verdict::kMayWrite && recovery.wait &&
                                       !claim_file(copy.path(), *recovery.wait, socket, error)))
    return advise(store, error);
  if (verdict == Verdict::kMayWrite) {
    if (stage != Stage::kWriting && !enter_stage(store, object, Stage::kWriting, error)) return false;
    if (!copy.write(copy.path(), error)) return advise(store, error);
    if (recovery.listener != nullptr) recovery.listener->wrote(copy.path().c_str(), false);
  }
  remove_mark(copy.path().c_str(), place.view());
  return enter_stage(store, object, Stage::kDone, error);
}

}  // namespace

bool write_files_back(store::Store& store, const Recovery& recovery, store::Error& error) {
  os::ScopedArray<heap::NameRecord> objects;
  bool has_others = false;
  if (!find_objects(store, objects, has_others, error)) return false;
  bool all_are_done = true;
  for (const heap::NameRecord& object : objects) {
    if (store::Error failure;
        !write_one_back(store, object, recovery, failure) && std::exchange(all_are_done, false))
      error = failure;
  }
  const bool is_spent =
      recovery.may_empty && !has_others && store.directory().superblock().area_sizes[store::kNameArea] != 0;
  return all_are_done && (!is_spent || store.discard(error));
}

}  // namespace nv::files
