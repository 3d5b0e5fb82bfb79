// Starts the measured program, natively or under the library. Failures throw.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "report.h"

namespace bench {

enum class Side { kNative, kLibrary };
enum class Tracing { kOff, kOn };

class Subject {
 public:
  Subject(std::string library, std::string program);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject();

  // The library's side has a persistent heap with private pages, in a new store.
  pid_t start(Side side, std::vector<std::string> arguments, Tracing tracing) const;
  // Checks how a run ended, and that the library was really at work in it.
  void check_run(Side side, int wait_status) const;

  double nanoseconds_per_operation(Side side, const std::string& operation, long count) const;
  double nanoseconds_to_start_and_exit(Side side) const;
  pid_t measured_thread() const { return report_->measured_thread; }

 private:
  std::vector<std::string> environment(Side side, bool measures_an_operation) const;

  std::string library_;
  std::string program_;
  std::filesystem::path scratch_;
  int report_file_;
  report* report_;
};

// Throws errno as an exception unless `success`.
void require(bool success, const std::string& what);

}  // namespace bench
