/* channels KIND WAY RELATION: a region sends on one channel and stays open, another thread receives, and both
 * are killed. That thread receives by WAY, from the "same" channel or an "other" of the same KIND.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/msg.h>
#include <sys/sendfile.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "holder.h"

struct channel {
  int to, from;
  int signal;
  int word;
  struct sockaddr_storage address;
  socklen_t address_size; /* Unless `to` is connected. */
};

static const char *kind, *way;
static struct channel channels[2];
static int watch;

static bool is(const char* name) { return strcmp(kind, name) == 0; }
static bool by(const char* name) { return strcmp(way, name) == 0; }

static int bound_socket(struct channel* channel, int family, int type) {
  const int bound = socket(family, type, 0);
  struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
  struct sockaddr_un name = {AF_UNIX, ""};
  snprintf(name.sun_path, sizeof name.sun_path, "socket-%d-%d", getpid(), bound);
  if (is("abstract")) name.sun_path[0] = '\0';
  CHECK((family == AF_UNIX ? bind(bound, &name, sizeof name) : bind(bound, &loopback, sizeof loopback)) == 0);
  channel->address_size = sizeof channel->address;
  CHECK(getsockname(bound, (struct sockaddr*)&channel->address, &channel->address_size) == 0);
  channel->to = socket(family, type, 0);
  CHECK(type != SOCK_STREAM || listen(bound, 4) == 0);
  return bound;
}

static void connect_to(struct channel* channel) {
  CHECK(connect(channel->to, (struct sockaddr*)&channel->address, channel->address_size) == 0);
  channel->address_size = 0;
}

static void make(struct channel* channel, int index) {
  int ends[2] = {-1, -1};
  char path[32];
  snprintf(path, sizeof path, "file-%d", index);
  if (is("pipe") || is("close") || is("sendfile") || is("splice")) CHECK(pipe(ends) == 0);
  if (is("pair")) CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  if (is("eventfd")) ends[0] = ends[1] = eventfd(0, 0);
  if (is("file")) ends[1] = creat(path, 0600);
  if (is("file")) ends[0] = open(path, O_RDONLY);
  if (is("null")) ends[0] = ends[1] = open("/dev/null", O_RDWR);
  if (is("screen") || is("log")) {
    CHECK((ends[0] = posix_openpt(O_RDWR | O_NOCTTY)) >= 0 && unlockpt(ends[0]) == 0);
    ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
  }
  /* The terminal has a line of input waiting, and the region only prints. */
  if (is("log")) CHECK(write(ends[0], "input\n", 6) == 6 && (ends[0] = ends[1]) >= 0);
  channel->signal = SIGRTMIN + index;
  channel->from = ends[0] >= 0 ? dup(ends[0]) : -1;
  channel->to = ends[1];
  if (is("queue")) channel->from = channel->to = msgget(IPC_PRIVATE, 0600);
  if (is("udp") || is("connected_udp")) channel->from = bound_socket(channel, AF_INET, SOCK_DGRAM);
  if (is("datagram") || is("abstract")) channel->from = bound_socket(channel, AF_UNIX, SOCK_DGRAM);
  if (is("tcp") || is("tcp_connect")) channel->from = bound_socket(channel, AF_INET, SOCK_STREAM);
  if (is("unix") || is("unix_connect")) channel->from = bound_socket(channel, AF_UNIX, SOCK_STREAM);
  if (is("tcp") || is("unix") || is("connected_udp")) connect_to(channel);
  if (is("tcp") || is("unix")) channel->from = accept(channel->from, NULL, NULL);
}

static void send_on(struct channel* channel) {
  const long message[2] = {1, 1};
  if (is("close")) {
    CHECK(close(channel->to) == 0);
  } else if (is("tcp_connect") || is("unix_connect")) {
    connect_to(channel);
  } else if (is("signal")) {
    CHECK(kill(getpid(), channel->signal) == 0);
  } else if (is("futex")) {
    channel->word = 1;
    CHECK(syscall(SYS_futex, &channel->word, FUTEX_WAKE_PRIVATE, 1) >= 0);
  } else if (is("queue")) {
    CHECK(msgsnd(channel->to, message, 8, 0) == 0);
  } else if (is("sendfile")) {
    CHECK(sendfile(channel->to, open("/proc/self/exe", O_RDONLY), NULL, 8) == 8);
  } else if (channel->address_size != 0) {
    CHECK(sendto(channel->to, message, 8, 0, (struct sockaddr*)&channel->address, channel->address_size) ==
          8);
  } else {
    CHECK(write(channel->to, message, 8) == 8);
  }
}

static void ignore(int signal) { (void)signal; }

static sigset_t set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

static void receive_from(struct channel* channel) {
  char buffer[128];
  const sigset_t signals = set_of(channel->signal);
  struct pollfd polled = {channel->from, POLLIN, 0};
  struct epoll_event event = {EPOLLIN, {.ptr = channel}};
  fd_set readable = {0};
  if (by("read")) CHECK(read(channel->from, buffer, sizeof buffer) >= 0);
  if (by("accept")) CHECK(accept(channel->from, NULL, NULL) >= 0);
  if (by("poll")) CHECK(poll(&polled, 1, -1) == 1);
  if (by("select")) FD_SET(channel->from, &readable);
  if (by("select")) CHECK(select(channel->from + 1, &readable, NULL, NULL, NULL) == 1);
  if (by("epoll")) {
    const int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, channel->from, &event) == 0 && epoll_wait(set, &event, 1, -1) == 1);
  }
  if (by("epoll_again")) {
    /* The set has been looked into before it gets the channel, with the data of another. */
    const int set = epoll_create1(0), first = eventfd(1, 0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, first, &event) == 0 && epoll_wait(set, &event, 1, -1) == 1);
    CHECK(read(first, buffer, 8) == 8);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, channel->from, &event) == 0 && epoll_wait(set, &event, 1, -1) == 1);
  }
  if (by("nested_epoll")) {
    const int inner = epoll_create1(0), outer = epoll_create1(0);
    CHECK(epoll_ctl(inner, EPOLL_CTL_ADD, channel->from, &event) == 0 &&
          epoll_ctl(outer, EPOLL_CTL_ADD, inner, &event) == 0 && epoll_wait(outer, &event, 1, -1) == 1);
  }
  if (by("after_splice")) {
    int first[2], second[2];
    CHECK(pipe(first) == 0 && pipe(second) == 0 && write(first[1], "", 1) == 1);
    CHECK(tee(first[0], second[1], 1, 0) == 1 && splice(first[0], NULL, second[1], NULL, 1, 0) == 1);
    CHECK(syscall(SYS_futex, &first[0], FUTEX_REQUEUE_PRIVATE, 0, 1, &first[1]) == 0);
    CHECK(read(channel->from, buffer, sizeof buffer) >= 0);
  }
  if (by("bad_descriptor")) CHECK_ERRNO(read(999, buffer, 1) == -1, EBADF);
  if (by("inotify")) CHECK(read(watch, buffer, sizeof buffer) > 0);
  if (by("sigwait")) CHECK(sigwaitinfo(&signals, NULL) == channel->signal);
  if (by("signalfd")) CHECK(read(signalfd(-1, &signals, 0), buffer, sizeof buffer) > 0);
  if (by("handler"))
    CHECK(signal(channel->signal, ignore) != SIG_ERR && sigprocmask(SIG_UNBLOCK, &signals, NULL) == 0);
  if (by("futex")) CHECK_ERRNO(syscall(SYS_futex, &channel->word, FUTEX_WAIT_PRIVATE, 0, NULL) == -1, EAGAIN);
  if (by("missing_socket")) {
    const struct sockaddr_un missing = {AF_UNIX, "missing"};
    CHECK_ERRNO(connect(socket(AF_UNIX, SOCK_STREAM, 0), &missing, sizeof missing) == -1, ENOENT);
  }
  if (by("pidfd")) {
    const pid_t child = vfork();
    if (child == 0) _exit(0);
    polled.fd = syscall(SYS_pidfd_open, child, 0);
    CHECK(polled.fd >= 0 && poll(&polled, 1, -1) == 1);
  }
  if (by("msgrcv")) CHECK(msgrcv(channel->from, buffer, 8, 0, 0) == 8);
}

static atomic_bool is_relayed;

static void* relay(void* unused) {
  CHECK(splice(channels[0].from, NULL, channels[1].to, NULL, 8, 0) == 8);
  is_relayed = true;
  return unused;
}

static void* send_in_region(void* unused) {
  pthread_mutex_lock(&outer_lock);
  pair->held = 1;
  send_on(&channels[0]);
  has_published = true;
  await_flag(&is_ending);
  return unused;
}

int main(int argc, char** argv) {
  open_pair();
  if (argc != 4) {
    show_pair();
    return 0;
  }
  kind = argv[1];
  way = argv[2];
  const bool is_same = strcmp(argv[3], "same") == 0;
  for (int i = 0; i < 2; i++) {
    make(&channels[i], i);
    const sigset_t signals = set_of(channels[i].signal);
    CHECK(sigprocmask(SIG_BLOCK, &signals, NULL) == 0);
  }
  if (by("inotify")) {
    CHECK((watch = inotify_init()) >= 0 && inotify_add_watch(watch, ".", IN_MODIFY | IN_CREATE) >= 0);
    CHECK(close(creat("watched", 0600)) == 0 && unlink("watched") == 0);
  }
  if (is("splice")) {
    start_thread(relay, 0);
  } else {
    send_on(&channels[1]);
  }
  start_thread(send_in_region, 0);
  await_flag(is("splice") ? &is_relayed : &has_published);
  receive_from(&channels[is_same && !is("splice") ? 0 : 1]);
  nvbegin();
  pair->finished = 1;
  nvend();
  for (int i = 0; i < 2 && is("queue"); i++) CHECK(msgctl(channels[i].to, IPC_RMID, NULL) == 0);
  crash();
}
