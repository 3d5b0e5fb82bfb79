/* A load for memcached on 127.0.0.1. Each client has keys of its own, so it knows what every reply must be.
 * It waits for one reply before it asks again. An operation is one request, and one in ten is a set. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../../common/experiment.h"

enum { MAX_VALUE = 1 << 16, MAX_MESSAGE = MAX_VALUE + 128 };

static long port = 11211, clients = 8, keys = 1000, value_bytes = 64, requests = 10000, session = 1000;

static struct client {
  int socket;
  long asked;
  uint64_t digest;
  uint64_t* versions;
  char request[MAX_MESSAGE], expected[MAX_MESSAGE], reply[MAX_MESSAGE];
} * team;

static void reconnect(struct client* client) {
  if (client->asked > 0) close(client->socket);
  const struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  const int on = 1;
  client->socket = socket(AF_INET, SOCK_STREAM, 0);
  if (client->socket < 0 || setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      connect(client->socket, (const struct sockaddr*)&address, sizeof address) != 0)
    fail("cannot connect to port %ld: %m", port);
}

/* Compares each piece as it comes, so that a reply that is wrong and short does not leave it waiting. */
static void exchange(struct client* client, size_t request_size, size_t reply_size) {
  if (client->asked % session == 0) reconnect(client);
  client->asked++;
  if (send(client->socket, client->request, request_size, MSG_NOSIGNAL) != (ssize_t)request_size)
    fail("cannot send: %m");
  for (size_t have = 0; have < reply_size;) {
    const ssize_t got = recv(client->socket, client->reply + have, reply_size - have, 0);
    if (got <= 0) fail("the server closed a connection");
    if (memcmp(client->reply + have, client->expected + have, got) != 0)
      fail("wrong reply to '%.*s'", (int)strcspn(client->request, "\r"), client->request);
    have += got;
  }
  client->digest = digest_bytes(client->digest, client->reply, reply_size < 64 ? reply_size : 64);
}

/* Writes the value with the end of its line, and returns where that stops. */
static char* put_value(char* to, long thread, long key) {
  const uint64_t seed = mix(mix(thread * keys + key) + team[thread].versions[key]);
  for (long at = 0; at < value_bytes; at += sizeof seed) {
    const uint64_t word = seed + at;
    memcpy(to + at, &word, sizeof word);
  }
  return stpcpy(to + value_bytes, "\r\n");
}

static void set(long thread, long key) {
  struct client* client = &team[thread];
  client->versions[key]++;
  const int header = sprintf(client->request, "set %ld-%ld 0 0 %ld\r\n", thread, key, value_bytes);
  const char* end = put_value(client->request + header, thread, key);
  exchange(client, end - client->request, sprintf(client->expected, "STORED\r\n"));
}

static void get(long thread, long key) {
  struct client* client = &team[thread];
  const int header = sprintf(client->expected, "VALUE %ld-%ld 0 %ld\r\n", thread, key, value_bytes);
  const char* end = stpcpy(put_value(client->expected + header, thread, key), "END\r\n");
  exchange(client, sprintf(client->request, "get %ld-%ld\r\n", thread, key), end - client->expected);
}

static void warm_up(long thread) {
  team[thread].versions = map_volatile(keys * sizeof(uint64_t));
  for (long key = 0; key < keys; key++) set(thread, key);
}

static void work(long thread) {
  for (long i = 0; i < requests; i++)
    (i % 10 == 0 ? set : get)(thread, (long)below(mix(thread * requests + i), keys));
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"port", &port, 1, 65535, "the server's port"},
                            {"clients", &clients, 1, MAX_THREADS, "threads, each with a connection"},
                            {"keys", &keys, 1, 1L << 24, "keys of each client"},
                            {"value_bytes", &value_bytes, 1, MAX_VALUE, "the size of a value"},
                            {"requests", &requests, 1, 1L << 30, "timed requests of each client"},
                            {"session", &session, 1, 1L << 30, "requests before a client connects anew"},
                            {0},
                        });
  team = map_volatile(clients * sizeof *team);
  const double seconds = time_threads(clients, warm_up, work);
  uint64_t digest = 0;
  for (long thread = 0; thread < clients; thread++) digest = mix(digest ^ team[thread].digest);
  report(seconds, clients * requests, digest);
  return 0;
}
