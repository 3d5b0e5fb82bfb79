// memcached under the library, and a load for it.
#pragma once

#include "support/outcomes.h"

namespace nvtest {

// Four connections each store and read back values of many sizes, and add to one counter, which it prints.
inline constexpr const char* kMemcachedClient = R"(
import concurrent.futures, socket, sys

def connect():
    stream = socket.create_connection(("127.0.0.1", int(sys.argv[1]))).makefile("rwb")
    def ask(request, lines=1):
        stream.write(request + b"\r\n")
        stream.flush()
        return [stream.readline().strip() for _ in range(lines)]
    return ask

def load(client):
    ask = connect()
    items = {b"%d-%d" % (client, i): b"%d," % i * (1 + i) for i in range(500)}
    for key, value in items.items():
        assert ask(b"set %s 0 0 %d\r\n%s" % (key, len(value), value)) == [b"STORED"]
        assert ask(b"incr counter 1")[0].isdigit()
    for key, value in items.items():
        assert ask(b"get " + key, 3)[1] == value

ask = connect()
assert ask(b"set counter 0 0 1\r\n0") == [b"STORED"]
with concurrent.futures.ThreadPoolExecutor(4) as clients:
    list(clients.map(load, range(4)))
print(int(ask(b"get counter", 3)[1]))
)";

// With port -1 it lets the kernel choose, and names the port in a file. Only root heeds the user option.
inline Command memcached(const TempDir& dir) {
  return Command(dir, {"memcached", "--listen=127.0.0.1", "--port=-1", "--udp-port=0", "--threads=2",
                       "--user=root"})
      .env("MEMCACHED_PORT_FILENAME", dir / "port")
      .preload();
}

// Returns how the server ended, after a load whose every reply must be right.
inline Result serve_clients(const TempDir& dir, const Command& command) {
  std::filesystem::remove(dir / "port");
  Process server = command.start();
  eventually([&] { return exists(dir / "port") || !server.running(); });
  if (!exists(dir / "port")) {
    ADD_FAILURE() << "memcached opened no port";
    return server.wait(Duration(0));
  }
  const std::string announcement = read_file(dir / "port");
  const int port = std::stoi(announcement.substr(announcement.find(':') + 1));

  EXPECT_EQ(output_of(Command(dir, {"python3", "-c", kMemcachedClient, std::to_string(port)})), "2000\n");
  EXPECT_TRUE(server.signal(SIGTERM));
  Result result = server.wait();
  EXPECT_EQ(server.left_behind(), std::vector<pid_t>());
  return result;
}

}  // namespace nvtest
