// nvthreads recover.
#include <memory>

#include "tool/replica.h"
#include "tool/report.h"

namespace nv::tool {

int recover(Arguments arguments) {
  Flags flags;
  if (const auto status = flags.parse(arguments, {{"json"}, {"replica"}, {"store"}})) return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  const auto store = std::make_unique<store::Store>();
  if (store::Error error; !Pair(flags, *settings).open(*store, error)) return complain(error);
  if (flags.has("json")) {
    std::cout << "{\"crashed\": " << std::boolalpha << store->crashed() << "}\n";
  } else {
    std::cout << printable(flags.operand(0))
              << (store->crashed() ? ": recovered\n" : ": clean, so there was nothing to recover\n");
  }
  return kFine;
}

}  // namespace nv::tool
