// nvthreads gc: reports unreachable blocks and dangling pointers, and with --free frees those blocks.
#include <memory>

#include "cli/audit/sweep.h"
#include "cli/extension.h"
#include "cli/replica.h"
#include "cli/report.h"

namespace nv::cli {
namespace {

constexpr size_t kMostExamples = 20;

struct Garbage {
  Census census;
  Reachability reachability;
  bool in_use = false;

  bool find(const store::Snapshot& snapshot, store::Error& error) {
    in_use = snapshot.in_use();
    return take_sound_census(snapshot, census, error) &&
           find_unreachable(snapshot, census, reachability, error);
  }
};

bool find_and_free(const Pair& pair, Garbage& garbage, store::Error& error) {
  const auto store = std::make_unique<store::Store>();
  auto snapshot = std::make_unique<store::Snapshot>();
  Sweep sweep;
  if (!pair.open(*store, error) || !snapshot->open(pair.path(0).c_str(), error, nullptr, true) ||
      !garbage.find(*snapshot, error) ||
      !sweep.plan(*snapshot, garbage.census, garbage.reachability.unreachable, error)) {
    return false;
  }
  snapshot.reset();
  return sweep.commit(*store, error);
}

void print_json(const Garbage& garbage, bool freed) {
  os::Json json;
  const auto add_address = [&](const Holdings& holder, Address address) {
    json.add("address", hexadecimal(address));
    if (holder.memory.segment == 0) return;
    const Segment& segment = garbage.census.segments.at(holder.memory.segment);
    segment.owner->identify(segment, json);
  };
  json.add("freed", freed, "unreachable_bytes", total_size(garbage.reachability.unreachable));
  json.add_objects("unreachable", garbage.reachability.unreachable, [&](const Unreachable& block) {
    add_address(*block.holder, block.address);
    json.add("size", block.size);
  });
  json.add_objects("dangling", garbage.reachability.dangling, [&](const Dangling& pointer) {
    add_address(*pointer.holder, pointer.place);
    json.add("place", pointer.holder->describe(pointer.place), "target", hexadecimal(pointer.target), "kind",
             pointer.kind->name);
  });
  std::cout << json.finish();
}

void print_for_people(const Garbage& garbage, bool freed) {
  const auto& [unreachable, dangling] = garbage.reachability;
  std::cout << counted(unreachable.size(), "block") << " (" << human_size(total_size(unreachable))
            << ") that no named object reaches"
            << (unreachable.empty() ? ""
                : freed             ? ": freed"
                : garbage.in_use    ? ": the running program may still have them in hand"
                                    : ": --free frees them")
            << '\n';
  print_some(unreachable, kMostExamples, [](const Unreachable& block) {
    std::cout << hexadecimal(block.address) << "  " << human_size(block.size) << block.holder->where();
  });
  std::cout << counted(dangling.size(), "word") << " that may be a dangling pointer\n";
  print_some(dangling, kMostExamples, [](const Dangling& pointer) {
    std::cout << pointer.holder->describe(pointer.place) << pointer.kind->words
              << hexadecimal(pointer.target);
  });
}

}  // namespace

int collect_garbage(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json", "free"}, {"replica"}, {"store"}})) return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const bool frees = flags.has("free");
  const Pair pair(flags, *settings);
  store::Pairing pairing;
  Garbage garbage;
  store::Error error;
  if (!(frees ? find_and_free(pair, garbage, error)
              : pair.look(pairing, error) &&
                    read_consistently(pair.path(pairing.lead), error,
                                      [&](const auto& snapshot) { return garbage.find(snapshot, error); }))) {
    return complain(error);
  }
  flags.has("json") ? print_json(garbage, frees) : print_for_people(garbage, frees);
  return garbage.reachability.dangling.empty() && (frees || garbage.reachability.unreachable.empty())
             ? kFine
             : kFailed;
}

}  // namespace nv::cli
