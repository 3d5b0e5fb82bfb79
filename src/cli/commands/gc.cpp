// nvthreads gc: reports unreachable blocks and dangling pointers, and with --free frees those blocks.
#include <memory>
#include <numeric>

#include "cli/audit/sweep.h"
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
  uint64_t bytes() const {
    return std::transform_reduce(reachability.unreachable.begin(), reachability.unreachable.end(),
                                 uint64_t{0}, std::plus(), std::mem_fn(&Block::size));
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

// By Dangling::Kind.
constexpr struct {
  const char* name;
  const char* words;
} kDanglingKinds[] = {{"freed", " points to freed memory at "},
                      {"volatile", " points to volatile memory at "},
                      {"attached", " points to where a pool was attached, at "},
                      {"stale", " is the id of a freed object, "}};

void print_json_address(const Census& census, const Holdings& holder, Address address) {
  const store::SegmentId segment = holder.memory.segment;
  std::cout << "{\"address\": " << json_string(hexadecimal(address));
  if (holder.is_pool()) std::cout << ", \"pool\": " << json_string(census.segments.at(segment).name);
  if (!spaces::is_pool(segment)) std::cout << ", \"space\": " << spaces::space_of_segment(segment);
}

void print_json(const Garbage& garbage, bool freed) {
  std::cout << "{\"freed\": " << std::boolalpha << freed << ", \"unreachable_bytes\": " << garbage.bytes()
            << ", \"unreachable\": ";
  print_json_array(garbage.reachability.unreachable, [&](const Unreachable& block) {
    print_json_address(garbage.census, *block.holder, block.address);
    std::cout << ", \"size\": " << block.size << '}';
  });
  std::cout << ", \"dangling\": ";
  print_json_array(garbage.reachability.dangling, [&](const Dangling& pointer) {
    print_json_address(garbage.census, *pointer.holder, pointer.place);
    std::cout << ", \"place\": " << json_string(pointer.holder->describe(pointer.place))
              << ", \"target\": " << json_string(hexadecimal(pointer.target))
              << ", \"kind\": " << json_string(kDanglingKinds[pointer.kind].name) << '}';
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
  print_some(unreachable, kMostExamples, [](const Unreachable& block) {
    std::cout << hexadecimal(block.address) << "  " << human_size(block.size) << block.holder->where();
  });
  std::cout << counted(dangling.size(), "word") << " that may be a dangling pointer\n";
  print_some(dangling, kMostExamples, [](const Dangling& pointer) {
    std::cout << pointer.holder->describe(pointer.place) << kDanglingKinds[pointer.kind].words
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
