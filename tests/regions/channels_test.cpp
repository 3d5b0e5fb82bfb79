// Dependence through system calls follows the channel that they share, and no other.

#include "support/facts.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Channels : public StoreFixture {
 protected:
  // Whether the receiver's region was lost along with the sender's.
  bool ties(const std::string& kind, const std::string& way, const std::string& relation) const {
    const auto run = [&](Arguments arguments) {
      arguments[0] = program_path(arguments[0]);
      return Command(memory_, arguments).env("NVTHREADS_STORE", "store");
    };
    remove_tree(memory_ / "store");
    EXPECT_TRUE(was_killed(run({"regions/channels", kind, way, relation}).run())) << kind << ' ' << way;
    const std::string recovered = output_of(run({"regions/channels"}));
    EXPECT_THAT(recovered, testing::AnyOf("0 0 crashed\n", "0 1 crashed\n"));
    return recovered == "0 0 crashed\n";
  }

  void expect_exact(const Arguments& kinds, const Arguments& ways) const {
    for (const std::string& kind : kinds) {
      for (const std::string& way : ways) {
        EXPECT_TRUE(ties(kind, way, "same")) << kind << ' ' << way;
        EXPECT_FALSE(ties(kind, way, "other")) << kind << ' ' << way;
      }
    }
  }

  const TempDir memory_{"/dev/shm"};
};

TEST_F(Channels, AreFollowedThroughEveryWayToWait) {
  expect_exact({"pipe", "eventfd", "tcp"}, {"read", "poll", "select", "epoll", "epoll_again"});
}

TEST_F(Channels, OfEveryKindAreToldApart) {
  expect_exact({"file", "close", "sendfile", "udp", "connected_udp", "abstract"}, {"read"});
  expect_exact({"tcp_connect"}, {"accept", "epoll"});
  expect_exact({"signal"}, {"handler", "sigwait"});
  expect_exact({"futex"}, {"futex"});
  expect_exact({"queue"}, {"msgrcv"});
}

TEST_F(Channels, OfUnixSocketsAreToldApartIfTheKernelNamesPeers) {
  const bool names_peers = kernel_names_peers();
  for (const auto& [kind, way] : {std::pair("pair", "read"),
                                  {"pair", "epoll"},
                                  {"unix", "read"},
                                  {"datagram", "read"},
                                  {"unix_connect", "accept"}}) {
    EXPECT_TRUE(ties(kind, way, "same")) << kind;
    EXPECT_EQ(ties(kind, way, "other"), !names_peers) << kind;
  }
}

TEST_F(Channels, ThatCannotBeToldApartLoseNoDependence) {
  EXPECT_TRUE(ties("splice", "read", "same"));
  EXPECT_TRUE(ties("signal", "signalfd", "same"));
  EXPECT_TRUE(ties("screen", "read", "same"));
}

TEST_F(Channels, StayApartInNestedSetsAndAfterOthersWereJoined) {
  expect_exact({"pipe"}, {"nested_epoll", "after_splice"});
}

TEST_F(Channels, DoNotIncludeABadDescriptor) { EXPECT_FALSE(ties("pipe", "bad_descriptor", "other")); }

TEST_F(Channels, ReachInotifyOnlyFromFiles) {
  EXPECT_TRUE(ties("file", "inotify", "same"));
  EXPECT_FALSE(ties("pipe", "inotify", "same"));
}

TEST_F(Channels, ThatOnlyTakeLogLinesTieNobody) {
  EXPECT_FALSE(ties("null", "read", "same"));
  for (const char* way : {"read", "poll", "epoll"}) EXPECT_FALSE(ties("log", way, "same")) << way;
}

TEST_F(Channels, DoNotIncludeAMissingSocketOrAChildsEnd) {
  EXPECT_FALSE(ties("tcp", "missing_socket", "other"));
  EXPECT_FALSE(ties("file", "pidfd", "other"));
  EXPECT_TRUE(ties("signal", "pidfd", "same"));
}

TEST_F(Channels, LetARegionLogAndThenThrowBesideAnEventLoop) {
  EXPECT_EQ(output_of(program({"regions/log_then_throw"})), "overdrawn\n");
  EXPECT_EQ(output_of(Command(
                dir_, {"bash", "-o", "pipefail", "-c", "$0 | cat", program_path("regions/log_then_throw")})),
            "overdrawn\n");
}

}  // namespace
}  // namespace nvtest
