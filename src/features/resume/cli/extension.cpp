// The commands for jobs, and what nvthreads inspect says of one.
#include "cli/extension.h"

#include "cli/report.h"
#include "features/resume/cli/commands.h"

namespace nv::resume {
namespace {

struct Summary final : cli::Section {
  explicit Summary(const std::optional<StatusRecord>& record) : job(record) {}

  void add_to(os::Json& json) const override {
    json.add("job", true);
    if (!job) return;
    json.add("command", job->command.data(), "obstacle", job->obstacle.data(), "failure", job->failure);
    if (job->committed_at != 0) json.add("commit_age", cli::seconds_since(job->committed_at));
  }

  void print_lines() const override {
    if (!job) return;
    std::cout << "command  " << cli::printable(job->command.data()) << "\ncommit   ";
    if (job->committed_at == 0) std::cout << "none yet\n";
    if (job->committed_at != 0) std::cout << cli::seconds_since(job->committed_at) << " s ago\n";
    if (job->obstacle[0] != '\0') std::cout << "obstacle " << cli::printable(job->obstacle.data()) << '\n';
    if (job->failure != 0) std::cout << "failure  a run has ended with status " << job->failure << '\n';
  }

  std::optional<StatusRecord> job;
};

class Extension final : public cli::Extension {
  void add_commands(std::vector<cli::Command>& commands) override {
    commands.push_back(
        {"commit", commit_command, "[--json] [--wait SECONDS] STORE",
         "Commit a running job now, and return once that is durable. --wait is for an obstacle to pass"});
    commands.push_back({"status", status_command, "[--json] STORE",
                        "Show a job's last commit, with its age, size and pause, the kept ones, and what "
                        "holds commits back"});
  }

  void summarise(cli::Reader& reader, const cli::Census& /*census*/, cli::Sections& sections) override {
    const store::Directory& directory = reader.snapshot().directory();
    if (directory.superblock().holds_job == 0) return;
    sections.push_back(std::make_unique<Summary>(StatusRecord::of_store(directory.path().view())));
  }
} extension;
NV_EXTENSION(extension);

}  // namespace
}  // namespace nv::resume
