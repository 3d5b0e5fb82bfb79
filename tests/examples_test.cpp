// The examples and the demo do what they say, undisturbed and killed.
#include <arpa/inet.h>

#include <set>

#include "persistent/fixture.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::Not;
using testing::StartsWith;

class Examples : public StoreFixture {
 protected:
  static void kill_after(const Command& command, const std::string& text) {
    Process process = command.start();
    const auto has_said_it = [&] { return (process.out() + process.err()).find(text) != std::string::npos; };
    ASSERT_TRUE(eventually([&] { return has_said_it() || !process.running(); }));
    kill_and_reap(process);
  }

  // The N of a line such as "recovered: N keys".
  static long first_number(const std::string& line) { return std::stol(line.substr(line.find(' '))); }
};

TEST_F(Examples, TheBankKeepsItsBooksFromRunToRun) {
  EXPECT_THAT(output_of(example("bank")),
              AllOf(StartsWith("opened: 0 transfers, total 64000 (right)\n"),
                    EndsWith("durable: 200000 transfers, total 64000 (right)\n")));
  EXPECT_EQ(output_of(example("bank").arg("0")), "reopened: 200000 transfers, total 64000 (right)\n");
}

TEST_F(Examples, TheBankIsRecovered) {
  kill_after(example("bank").arg("1000000000"), "durable: 40000 ");
  const std::string report = output_of(example("bank").arg("20000"));
  ASSERT_THAT(report, AllOf(StartsWith("recovered: "), EndsWith("total 64000 (right)\n")));
  EXPECT_GE(first_number(report), 40000);
}

TEST_F(Examples, TheTreeGrowsFromRunToRun) {
  EXPECT_THAT(output_of(example("tree")), EndsWith("grown: 20000 keys, 20000 reachable\n"));
  EXPECT_EQ(output_of(example("tree").arg("2000")),
            "opened: 20000 keys, 20000 reachable\ngrown: 22000 keys, 22000 reachable\n");
}

TEST_F(Examples, TheTreeIsRecoveredWithNoNodeLeaked) {
  kill_after(example("tree").arg("1000000000"), "grown: 4000 ");
  const std::string report = output_of(example("tree").arg("0"));
  ASSERT_THAT(report, StartsWith("recovered: "));
  EXPECT_GE(first_number(report), 4000);
  EXPECT_EQ(json_integer(inspect(), "blocks"), first_number(report) + 1);
}

TEST_F(Examples, KmeansGoesOnToTheResultOfAnUndisturbedRun) {
  const Result undisturbed = example("kmeans").run();
  ASSERT_TRUE(undisturbed.ok()) << undisturbed;
  ASSERT_EQ(std::ranges::count(undisturbed.out, '\n'), 16);

  kill_after(example("kmeans"), "iteration 10\n");
  const Result resumed = example("kmeans").run();
  ASSERT_TRUE(resumed.ok()) << resumed;
  EXPECT_THAT(resumed.err, AllOf(Not(HasSubstr("iteration 10\n")), EndsWith("iteration 100\n")));
  EXPECT_EQ(resumed.out, undisturbed.out);
}

TEST_F(Examples, WordsCountsEachLineWholeOrNotAtAll) {
  write_file(dir_ / "text", "to be or not to be\nbe " + std::string(200, 'x') + "\n");
  EXPECT_THAT(example("words").stdin_from("text").run().err, HasSubstr("skipped a line"));
  EXPECT_EQ(example("words").stdin_from("text").run().out, "2 lines\n4 be\n4 to\n2 not\n2 or\n");
}

TEST_F(Examples, ThePipelineHandsWholeSpacesToTheGrantedProgramAlone) {
  const auto copy_named = [&](const std::string& name) {
    std::filesystem::copy_file(example_path("pipeline"), dir_ / name);
    return Command(dir_, {dir_ / name}).env("NVTHREADS_STORE", store_);
  };
  const Command reader = copy_named("reader");
  write_file(dir_ / "text", "to be or not to be\n");
  EXPECT_EQ(output_of(example("pipeline").arg("reader").stdin_from("text")), "");

  // More than a pipe holds, so it has begun to build when the write returns.
  Process unfinished = example("pipeline").arg("reader").piped_stdin().start();
  unfinished.write_input(std::string(kMiB, 'x'));
  kill_and_reap(unfinished);

  EXPECT_THAT(output_of(reader), testing::MatchesRegex("space [0-9]+: be=2 not=1 or=1 to=2\n"));
  EXPECT_EQ(output_of(copy_named("stranger")), "");
}

TEST_F(Examples, TheKeyValueStoreAnswersAndReportsItsExposure) {
  write_file(
      dir_ / "requests",
      "set a 1\nset a 123456789\nset b xy\nset b ab\nget a\nget b\ndel a\nget a\ndel a\nput a\nset c " +
          std::string(1025, 'x') + "\n");
  const Result result = example("kv").arg("3").stdin_from("requests").run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_EQ(result.out,
            "stored\nstored\nstored\nstored\nvalue cbf43926 MTIzNDU2Nzg5\nvalue 9e83486d YWI=\n"
            "deleted\nmissing\nmissing\ninvalid\ninvalid\n");
  EXPECT_THAT(result.err, testing::MatchesRegex("exposed [0-9.]+% of the time; windows: [45], .* us\n"));
}

TEST_F(Examples, TheKeyValueStoreKeepsWhatItAnsweredBeforeAKill) {
  Process server = example("kv").arg("3").piped_stdin().start();
  server.write_input("set a ab\nset b 1\ndel b\nset c 1\n");
  ASSERT_TRUE(server.wait_for_output("deleted\n")) << server.err();
  kill_and_reap(server);
  write_file(dir_ / "requests", "get a\nget b\nget c\n");
  EXPECT_EQ(example("kv").stdin_from("requests").run().out, "value 9e83486d YWI=\nmissing\nmissing\n");
}

TEST_F(Examples, TheDemoShowsPigzAndARecoveredBank) {
  // A copy, because an ordinary user may not be able to read the checkout.
  std::filesystem::copy_file(source_dir() / "scripts/demo", dir_ / "demo");
  EXPECT_THAT(output_of(Command(dir_, {"bash", "demo"}).env("BUILD", build_dir() / "")),
              AllOf(HasSubstr("identical to native"), HasSubstr("\"private\""), HasSubstr("crashed"),
                    HasSubstr("accounts"), HasSubstr("recovered: "), EndsWith("(right)\n")));
}

class SignerClient {
 public:
  explicit SignerClient(uint16_t port) {
    const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    const timeval patience = {std::chrono::duration_cast<std::chrono::seconds>(kDefaultDeadline).count(), 0};
    or_throw(setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience), "setsockopt");
    or_throw(connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  }

  // The bytes of the reply, which are none once the server has dropped the connection.
  std::string ask(const std::string& line) const {
    send(socket_.get(), (line + "\n").c_str(), line.size() + 1, MSG_NOSIGNAL);
    std::string hex;
    std::string bytes;
    for (char digit = 0; recv(socket_.get(), &digit, 1, 0) == 1 && digit != '\n';) hex += digit;
    for (size_t at = 0; at < hex.size(); at += 2)
      bytes += static_cast<char>(std::stoi(hex.substr(at, 2), nullptr, 16));
    return bytes;
  }

  // All that the over-read yields. It knows only the layout of the example's request, whose line is followed
  // by the address of its text and that of the key. From there it follows whatever looks like a pointer.
  std::string over_read() const {
    constexpr int64_t kLine = 256;
    constexpr int64_t kNear = 16 * kMiB;
    const std::vector<int64_t> request = words_of(echo(kLine - kPrefix, 16));
    const int64_t text = request.at(0);
    const int64_t key = request.at(1);
    std::string replies;
    std::set<int64_t> addresses = {key};
    for (int depth = 0; depth < 3; ++depth) {
      for (const int64_t address : std::exchange(addresses, {})) {
        const std::string reply = echo(address - text, 128);
        replies += reply;
        for (const int64_t word : words_of(reply))
          if (word > key - kNear && word < key + kNear) addresses.insert(word);
      }
    }
    return replies;
  }

 private:
  // Padding keeps the text at one place in the line.
  static constexpr int64_t kPrefix = 40;

  std::string echo(int64_t offset, size_t length) const {
    const std::string range = std::to_string(offset) + " " + std::to_string(length) + " ";
    return ask("echo" + std::string(kPrefix - 4 - range.size(), ' ') + range + "ping");
  }

  static std::vector<int64_t> words_of(const std::string& bytes) {
    std::vector<int64_t> words(bytes.size() / sizeof(int64_t));
    std::copy_n(bytes.data(), words.size() * sizeof(int64_t), reinterpret_cast<char*>(words.data()));
    return words;
  }

  const Descriptor socket_{or_throw(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")};
};

class Signer : public Examples {
 protected:
  void SetUp() override {
    openssl({"genpkey", "-algorithm", "ed25519", "-out", "key.pem"});
    // The encoding of such a key ends with its secret.
    const std::string encoded = openssl({"pkey", "-in", "key.pem", "-outform", "DER"});
    ASSERT_EQ(encoded.size(), 48U);
    secret_ = encoded.substr(16);
  }

  std::string openssl(Arguments arguments) const {
    arguments.insert(arguments.begin(), "openssl");
    return output_of(Command(dir_, arguments));
  }

  Process start(const Command& command) {
    Process server = command.start();
    EXPECT_TRUE(server.wait_for_output("\n")) << server.err();
    port_ = std::stoi(server.out());
    return server;
  }

  void expect_a_valid_signature(const std::string& text) const {
    write_file(dir_ / "text", text);
    write_file(dir_ / "signature", SignerClient(port_).ask("sign " + text));
    EXPECT_EQ(openssl({"pkeyutl", "-verify", "-inkey", "key.pem", "-rawin", "-in", "text", "-sigfile",
                       "signature"}),
              "Signature Verified Successfully\n");
  }

  uint16_t port_ = 0;
  std::string secret_;
};

TEST_F(Signer, SignsAndEchoesInSilence) {
  const Process server = start(example("signer").arg("key.pem"));
  expect_a_valid_signature("pay 10 to Ann");
  EXPECT_EQ(SignerClient(port_).ask("echo 2 3 a big word"), "big");
  EXPECT_EQ(server.err(), "");
}

TEST_F(Signer, LeaksItsKeyWithoutViews) {
  const Process server = start(example("signer").arg("key.pem").arg("--no-views"));
  EXPECT_THAT(SignerClient(port_).over_read(), HasSubstr(secret_));
  expect_a_valid_signature("pay 20 to Bob");
  EXPECT_EQ(server.err(), "");
}

TEST_F(Signer, ReportsTheOverReadWithViewsAndGoesOnSigning) {
  const Process server = start(example("signer").arg("key.pem"));
  // More often than it has parsers, so each must survive.
  for (int attempt = 0; attempt < 8; ++attempt) EXPECT_EQ(SignerClient(port_).over_read(), "");
  EXPECT_THAT(server.err(),
              AllOf(StartsWith("nvthreads: denied: "), HasSubstr("may not read"), HasSubstr("run_parser")));
  expect_a_valid_signature("pay 30 to Cy");
}

}  // namespace
}  // namespace nvtest
