#include "support/process.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <cstring>
#include <ostream>

#include "support/process_tree.h"

namespace nvtest {
namespace {

std::string content_of(const Descriptor& file) {
  struct stat status = {};
  or_throw(fstat(file.get(), &status), "fstat");
  std::string content(status.st_size, '\0');
  content.resize(or_throw(pread(file.get(), content.data(), content.size(), 0), "read the output"));
  return content;
}

void print_tail(std::ostream& stream, const char* name, std::string_view text) {
  constexpr size_t kLimit = 4000;
  if (text.empty()) return;
  stream << "\n--- " << name << (text.size() > kLimit ? " (the end)" : "") << " ---\n"
         << text.substr(text.size() - std::min(text.size(), kLimit));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Result& result) {
  if (result.timed_out) {
    stream << "timed out";
  } else if (result.signal != 0) {
    stream << "ended by signal " << result.signal << " (" << strsignal(result.signal) << ")";
  } else {
    stream << "exited with " << result.exit_code;
  }
  print_tail(stream, "stdout", result.out);
  print_tail(stream, "stderr", result.err);
  return stream;
}

Process::Process(Launched launched, Descriptor input, Descriptor out, Descriptor err)
    : launched_(std::move(launched)), input_(std::move(input)), out_(std::move(out)), err_(std::move(err)) {}

Process::Process(Process&& other) noexcept
    : launched_(std::exchange(other.launched_, {})),
      input_(std::move(other.input_)),
      out_(std::move(other.out_)),
      err_(std::move(other.err_)),
      status_(other.status_) {}

Process::~Process() {
  if (reaper_has_exited()) return;
  kill_descendants_of(launched_.reaper);
  waitpid(launched_.reaper, nullptr, 0);
}

bool Process::signal(int number) { return running() && send_signal(pid(), number); }

std::vector<pid_t> Process::descendants() const {
  if (launched_.reaper == 0) return {};
  std::vector<pid_t> found = descendants_of(launched_.reaper);
  std::erase(found, pid());
  return found;
}

std::string Process::out() const { return content_of(out_); }
std::string Process::err() const { return content_of(err_); }

bool Process::wait_for_output(std::string_view text, Duration deadline) {
  const auto has_appeared = [&] { return out().find(text) != std::string::npos; };
  eventually([&] { return has_appeared() || !running(); }, deadline);
  return has_appeared();
}

void Process::write_input(std::string_view text) {
  while (!text.empty())
    text.remove_prefix(or_throw(write(input_.get(), text.data(), text.size()), "write input"));
}

Result Process::wait(Duration deadline) {
  Result result;
  if (!has_ended_within(deadline)) {
    result.timed_out = true;
    kill_descendants_of(launched_.reaper);
    has_ended_within(kDefaultDeadline);
  } else if (WIFEXITED(*status_)) {
    result.exit_code = WEXITSTATUS(*status_);
  } else {
    result.signal = WTERMSIG(*status_);
  }
  result.out = out();
  result.err = err();
  return result;
}

std::vector<pid_t> Process::left_behind(Duration grace) {
  if (eventually([&] { return reaper_has_exited(); }, grace)) return {};
  return descendants_of(launched_.reaper);
}

bool Process::has_ended_within(Duration deadline) {
  if (status_) return true;
  pollfd request = {.fd = launched_.status.get(), .events = POLLIN, .revents = 0};
  if (or_throw(TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(deadline.count()))), "poll") == 0)
    return false;
  int status = 0;
  if (read(request.fd, &status, sizeof status) != sizeof status)
    throw std::runtime_error("the reaper was killed");
  status_ = status;
  return true;
}

bool Process::reaper_has_exited() {
  if (launched_.reaper != 0 && waitpid(launched_.reaper, nullptr, WNOHANG) != 0) launched_.reaper = 0;
  return launched_.reaper == 0;
}

}  // namespace nvtest
