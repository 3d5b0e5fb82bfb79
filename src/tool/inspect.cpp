// nvthreads inspect and nvthreads recover.
#include <unistd.h>

#include <iomanip>
#include <iostream>
#include <memory>
#include <numeric>

#include "config/settings.h"
#include "store/store.h"
#include "tool/census.h"
#include "tool/report.h"
#include "tool/tool.h"

namespace nv::tool {
namespace {

constexpr size_t kMostListed = 1000;

struct Summary {
  std::string_view state;
  uint64_t log_bytes;
  uint64_t image_bytes;
};

void print_json(const Summary& summary, const Census& census) {
  std::cout << "{\"state\": " << json_string(summary.state) << ", \"format\": " << store::kFormatVersion
            << ", \"log_bytes\": " << summary.log_bytes << ", \"image_bytes\": " << summary.image_bytes
            << ", \"blocks\": " << census.blocks << ", \"block_bytes\": " << census.block_bytes
            << ", \"objects\": [";
  for (const NamedObject& object : census.objects) {
    std::cout << (&object == census.objects.data() ? "" : ", ") << "{\"name\": " << json_string(object.name)
              << ", \"size\": " << object.size
              << ", \"address\": " << json_string(hexadecimal(object.address)) << "}";
  }
  std::cout << "]}\n";
}

void print_for_people(const std::string& path, const Summary& summary, const Census& census) {
  std::cout << "store    " << printable(path) << " (format " << store::kFormatVersion << ")\nstate    "
            << summary.state << "\nlog      " << human_size(summary.log_bytes) << "\nimage    "
            << human_size(summary.image_bytes) << "\nblocks   " << census.blocks << ", taking "
            << human_size(census.block_bytes) << "\nobjects  " << census.objects.size() << " named\n";
  if (census.objects.empty()) return;
  std::cout << "\n  address                 bytes  name\n";
  for (const NamedObject& object :
       std::span(census.objects).first(std::min(census.objects.size(), kMostListed))) {
    std::cout << "  " << hexadecimal(object.address) << std::setw(15) << object.size << "  "
              << printable(object.name) << '\n';
  }
  if (census.objects.size() > kMostListed) {
    std::cout << "  and " << census.objects.size() - kMostListed << " more, which --json lists\n";
  }
}

}  // namespace

int inspect(Arguments arguments) {
  ReportOptions options;
  if (!parse_report_options("inspect", arguments, true, options)) return kWrongUsage;
  if (options.help) return print_help();
  store::Snapshot snapshot;
  store::Error error;
  Census census;
  if (!snapshot.open(options.store.c_str(), error) || !take_census(snapshot, census, error)) {
    return complain(kFailed, error.message.view());
  }
  const store::AreaSizes& sizes = snapshot.area_sizes();
  const Summary summary{snapshot.in_use()    ? "in use"
                        : snapshot.crashed() ? "crashed"
                                             : "clean",
                        snapshot.log_size(), std::accumulate(sizes.begin(), sizes.end(), uint64_t{0})};
  options.json ? print_json(summary, census) : print_for_people(options.store, summary, census);
  return kFine;
}

int recover(Arguments arguments) {
  ReportOptions options;
  if (!parse_report_options("recover", arguments, true, options)) return kWrongUsage;
  if (options.help) return print_help();
  config::Settings settings;
  if (os::Text reason; !config::apply_environment(environ, settings, reason))
    return complain(kWrongUsage, reason.view());
  const auto store = std::make_unique<store::Store>();
  if (store::Error error;
      !store->open(options.store.c_str(), {store::Access::kUpdate, settings.wait}, error)) {
    return complain(kFailed, error.message.view());
  }
  if (options.json) {
    std::cout << "{\"crashed\": " << std::boolalpha << store->crashed() << "}\n";
  } else {
    std::cout << printable(options.store)
              << (store->crashed() ? ": recovered\n" : ": clean, so there was nothing to recover\n");
  }
  return kFine;
}

}  // namespace nv::tool
