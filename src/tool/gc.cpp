// nvthreads gc.
#include <memory>
#include <numeric>

#include "store/change.h"
#include "store/checksum.h"
#include "store/store.h"
#include "tool/flags.h"
#include "tool/reachability.h"
#include "tool/report.h"

namespace nv::tool {
namespace {

constexpr size_t kMostExamples = 20;

struct Garbage {
  Census census;
  Reachability reachability;
  bool in_use = false;

  bool find(const store::Snapshot& snapshot, store::Error& error) {
    in_use = snapshot.in_use();
    if (!take_census(snapshot, census, error)) return false;
    if (census.findings.empty()) return find_unreachable(snapshot, census, reachability, error);
    return error.set(EIO, "the store ", snapshot.directory().path(),
                     " is damaged: ", census.findings[0].damage, ". See nvthreads check");
  }
  uint64_t bytes() const {
    return std::transform_reduce(reachability.unreachable.begin(), reachability.unreachable.end(),
                                 uint64_t{0}, std::plus(), std::mem_fn(&Block::size));
  }
};

void append(store::LogWriter& log, const store::Change& change) {
  const std::span bytes(reinterpret_cast<const std::byte*>(&change), change.size);
  const os::Locked locked(log);
  log.append(store::RecordKind::kChanges, {}, {bytes, store::checksum(bytes), store::Reach::kDescriptor});
}

// Through the log, so that it can be interrupted like any program.
bool free_blocks(store::Store& store, const std::vector<Block>& blocks, store::Error& error) {
  if (!store.start(ByteRange::sized(0, store::kMaxLogSize), false, error)) return false;
  for (const Block& block : blocks) {
    const Edit edit = edit_state(block, heap::BlockState::kFree);
    const size_t line = edit.address % kPageSize / store::kLineSize;
    store::ByteMasks masks;
    masks[line] = ((uint64_t{1} << edit.bytes.size()) - 1) << edit.address % store::kLineSize;
    alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
    append(store.log(),
           store::encode_write(buffer, store::page_of(edit.address), {}, uint64_t{1} << line, masks));
    if (block.is_large())
      append(store.log(), {store::page_of(block.address), sizeof(store::Change), store::ChangeKind::kDiscard,
                           block.size / kPageSize});
  }
  return store.directory().check(store.log().sync(), "write", store::FileId::kLog, error) &&
         store.finish(error);
}

bool find_and_free(const std::string& path, Duration wait, Garbage& garbage, store::Error& error) {
  const auto store = std::make_unique<store::Store>();
  auto snapshot = std::make_unique<store::Snapshot>();
  if (!store->open(path.c_str(), {store::Access::kUpdate, wait}, error) ||
      !snapshot->open(path.c_str(), error, nullptr, true) || !garbage.find(*snapshot, error)) {
    return false;
  }
  snapshot.reset();
  return garbage.reachability.unreachable.empty() ||
         free_blocks(*store, garbage.reachability.unreachable, error);
}

const char* kind_of(const Dangling& pointer) { return pointer.is_volatile ? "volatile" : "freed"; }

void print_json(const Garbage& garbage, bool freed) {
  std::cout << "{\"freed\": " << std::boolalpha << freed << ", \"unreachable_bytes\": " << garbage.bytes()
            << ", \"unreachable\": ";
  print_json_array(garbage.reachability.unreachable, [](const Block& block) {
    std::cout << "{\"address\": " << json_string(hexadecimal(block.address)) << ", \"size\": " << block.size
              << '}';
  });
  std::cout << ", \"dangling\": ";
  print_json_array(garbage.reachability.dangling, [&](const Dangling& pointer) {
    std::cout << "{\"address\": " << json_string(hexadecimal(pointer.place))
              << ", \"place\": " << json_string(garbage.census.describe(pointer.place))
              << ", \"target\": " << json_string(hexadecimal(pointer.target))
              << ", \"kind\": " << json_string(kind_of(pointer)) << '}';
  });
  std::cout << "}\n";
}

void print_for_people(const Garbage& garbage, bool freed) {
  const auto& [unreachable, dangling] = garbage.reachability;
  std::cout << counted(unreachable.size(), "block") << " (" << human_size(garbage.bytes())
            << ") that no named object reaches"
            << (unreachable.empty() ? ""
                : freed             ? ": freed"
                : garbage.in_use    ? ": the running program may still have them in hand"
                                    : ": --free frees them")
            << '\n';
  print_some(unreachable, kMostExamples, [](const Block& block) {
    std::cout << hexadecimal(block.address) << "  " << human_size(block.size);
  });
  std::cout << counted(dangling.size(), "word") << " that may be a dangling pointer\n";
  print_some(dangling, kMostExamples, [&](const Dangling& pointer) {
    std::cout << garbage.census.describe(pointer.place) << " points to " << kind_of(pointer) << " memory at "
              << hexadecimal(pointer.target);
  });
}

}  // namespace

int collect_garbage(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json", "free"}, {}, {"store"}})) return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const bool frees = flags.has("free");
  Garbage garbage;
  store::Error error;
  if (!(frees ? find_and_free(flags.operand(0), settings->wait, garbage, error)
              : read_consistently(flags.operand(0), error,
                                  [&](const auto& snapshot) { return garbage.find(snapshot, error); }))) {
    return complain(error);
  }
  flags.has("json") ? print_json(garbage, frees) : print_for_people(garbage, frees);
  return garbage.reachability.dangling.empty() && (frees || garbage.reachability.unreachable.empty())
             ? kFine
             : kFailed;
}

}  // namespace nv::tool
