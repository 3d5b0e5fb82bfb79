// The line that shows how far a stop or a restore has come.
#include "features/resume/progress_line.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include "features/resume/job.h"
#include "support/descriptor.h"
#include "support/files.h"
#include "support/wait.h"

nv::resume::Job nv::resume::job{};

namespace nvtest {
namespace {

TEST(JobProgress, ShowsOnlyOnTheTerminalThatWasGiven) {
  using nv::resume::Given;
  const TempDir dir;
  const Descriptor screen(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK));
  if (screen.get() < 0 || unlockpt(screen.get()) != 0) GTEST_SKIP() << "there are no terminals here";
  const Descriptor terminal(open(ptsname(screen.get()), O_WRONLY | O_NOCTTY));
  const Descriptor file(open((dir / "file").c_str(), O_WRONLY | O_CREAT, 0600));
  const Descriptor original(dup(STDERR_FILENO));
  nv::resume::job.inherited[0] = {
      Given::kDevice, true, false, STDERR_FILENO, nv::os::Inode::of(nv::os::status_of(terminal.get())),
      false,          {}};
  std::string shown;
  const auto has_shown = [&](std::string_view ending) {
    for (char letter = 0; read(screen.get(), &letter, 1) == 1;) shown += letter;
    return shown.ends_with(ending);
  };
  dup2(terminal.get(), STDERR_FILENO);
  {
    nv::resume::ProgressLine wiped("stopping");
    std::optional<nv::resume::ProgressLine> redirected("stopping");
    for (nv::resume::ProgressLine* line : {&wiped, &*redirected}) {
      shown.clear();
      EXPECT_TRUE(eventually([&] {
        line->show((line == &wiped ? 1 : 2) * nv::kGiB, 4 * nv::kGiB);
        return has_shown(line == &wiped ? "\rnvthreads: stopping, 1024 of 4096 MiB (25%)\33[K"
                                        : "(50%)\33[K");
      }));
    }
    dup2(file.get(), STDERR_FILENO);
    redirected.reset();
    dup2(terminal.get(), STDERR_FILENO);
  }
  dup2(original.get(), STDERR_FILENO);
  EXPECT_TRUE(eventually([&] { return has_shown("\r\33[K"); }));
  EXPECT_EQ(read_file(dir / "file"), "");
}

}  // namespace
}  // namespace nvtest
