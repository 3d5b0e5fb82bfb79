#include "features/resume/options.h"

#include "config/values.h"

namespace nv::resume {

NV_SHARED_STATE(Options, options, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

bool parse_signal(std::string_view value, int& result) {
  constexpr int kSignals[] = {0, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGXCPU};
  value = os::trimmed(value);
  if (config::same(os::before(value, 3), "sig")) value.remove_prefix(3);
  size_t choice = 0;
  const bool is_known =
      config::parse_choice(value, {"none", "hup", "int", "quit", "usr1", "usr2", "term", "xcpu"}, choice);
  result = kSignals[choice];
  return is_known;
}

NV_OPTIONS kOptions[] = {
    {"resume", "0, 1", "0", "Commit the whole process, and continue from the last commit if there is one",
     [](auto value, auto&) { return config::parse_switch(value, options.is_on); }, config::kSetsMode,
     kJobVariable},
    {"output", "a file", "none", "With resume: the job's standard output, which only its first run empties",
     [](auto value, auto&) { return config::parse_path(value, options.output); }},
    {"load", "background, demand, first", "background",
     "With resume: whether memory is loaded while the job runs, only once it is needed, or before it runs",
     [](auto value, auto&) {
       return config::parse_choice(value, {"background", "demand", "first"}, options.load);
     }},
    {"stop-signal", "TERM, INT, HUP, QUIT, USR1, USR2, XCPU, none", "TERM",
     "With resume: the signal on which the job commits, and exits with status 75",
     [](auto value, auto&) { return parse_signal(value, options.stop_signal); }},
    {"tracking", "auto, kernel, checksums", "auto",
     "With resume: how changed pages are found; kernel tracks even a small job, where it can",
     [](auto value, auto&) {
       return config::parse_choice(value, {"auto", "kernel", "checksums"}, options.tracking);
     }},
    {"keep", "1 to 10000", "as in the last run, at first 1",
     "With resume: how many of the last commits to keep",
     [](auto value, auto&) { return config::parse_count(value, 10'000, options.keep) && options.keep != 0; }},
    {"from", "a commit's number", "the last",
     "With resume: go back to this kept commit, and give the later ones up",
     [](auto value, auto&) {
       return config::parse_count(value, INT64_MAX, options.from) && options.from != 0;
     }},
};

}  // namespace
}  // namespace nv::resume
