// The signing server of the examples: its over-read leaks the key without views, and is denied with them.
#include <arpa/inet.h>

#include <set>

#include "support/store_fixture.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::StartsWith;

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

class Signer : public StoreFixture {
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
