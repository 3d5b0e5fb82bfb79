// The nvthreads command. It links the store, and none of the runtime.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace nv::tool {

enum Status : int { kFine = 0, kFailed = 1, kWrongUsage = 2 };

// What follows the command's name. A null pointer follows them.
using Arguments = std::span<char*>;

int run(Arguments arguments);
int inspect(Arguments arguments);
int recover(Arguments arguments);
int doctor(Arguments arguments);
int print_help();

// Prints one line to stderr, and returns the status.
int complain(int status, std::string_view message);

struct ReportOptions {
  bool json = false;
  bool help = false;
  std::string store;
};
// Returns false after complaining.
bool parse_report_options(std::string_view command, Arguments arguments, bool takes_store,
                          ReportOptions& options);

// Beside this command, or else by its bare name, for the loader to find.
std::string library_path();

}  // namespace nv::tool
