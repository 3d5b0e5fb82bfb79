// Sockets that listen come back, and so do the job's own pairs. A connection looks reset.
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "../job.h"

static int connect_to(int listener) {
  struct sockaddr_storage address;
  socklen_t size = sizeof address;
  CHECK_OK(getsockname(listener, (struct sockaddr*)&address, &size));
  const int client = socket(address.ss_family, SOCK_STREAM, 0);
  CHECK_OK(connect(client, (struct sockaddr*)&address, size));
  return client;
}

static int port_of(int bound) {
  struct sockaddr_in address = {0};
  CHECK_OK(getsockname(bound, (struct sockaddr*)&address, &(socklen_t){sizeof address}));
  return address.sin_port;
}

int main(void) {
  const struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  const int listeners[] = {socket(AF_INET, SOCK_STREAM, 0), socket(AF_UNIX, SOCK_STREAM, 0)};
  CHECK_OK(bind(listeners[0], (const struct sockaddr*)&loopback, sizeof loopback));
  CHECK_OK(bind(listeners[1], (struct sockaddr*)&(struct sockaddr_un){AF_UNIX, "socket"},
                sizeof(struct sockaddr_un)));
  CHECK_OK(listen(listeners[0], 1) | listen(listeners[1], 1));
  const int port = port_of(listeners[0]), unused = socket(AF_INET, SOCK_STREAM, 0);
  const int client = connect_to(listeners[0]), served = accept(listeners[0], NULL, NULL);
  int stream[2], messages[2];
  CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, stream) | socketpair(AF_UNIX, SOCK_DGRAM, 0, messages));
  write_text(stream[0], "there");
  write_text(stream[1], "back");
  CHECK_OK(shutdown(stream[1], SHUT_WR));
  write_text(messages[0], "one");
  write_text(messages[0], "two");
  stop_and_resume();

  char byte;
  CHECK_FAILS(read(served, &byte, 1), ECONNRESET);
  CHECK_FAILS(send(client, "", 1, MSG_NOSIGNAL), EPIPE);
  CHECK_EQ(port_of(listeners[0]), port);
  CHECK_OK(bind(unused, (const struct sockaddr*)&loopback, sizeof loopback));
  for (int i = 0; i < 2; i++) {
    write_text(connect_to(listeners[i]), "again");
    expect_text(accept(listeners[i], NULL, NULL), "again");
  }
  expect_text(stream[1], "there");
  expect_text(stream[0], "back");
  expect_text(stream[0], "");
  expect_text(messages[1], "one");
  expect_text(messages[1], "two");
}
