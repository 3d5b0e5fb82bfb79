// The keys that stand for channels, and those of a descriptor. For channels.cpp.
//
// Two channels that get one key only share their dependence, which is always safe.
#pragma once

#include <sys/socket.h>

#include "commit/commit.h"

namespace nv::commit {

enum class Channel : uint8_t {
  kAny,         // Every release adds to it, so a call that is not understood acquires it.
  kUnknown,     // A call that is not understood adds to it, and every call acquires it.
  kAnyPolled,   // As kAny, without what never wakes a poll: files, and a terminal's output.
  kAnyFile,     // As kAny, for files, which is what inotify tells of.
  kAnySocket,   // As kAny, for sockets.
  kSomeSocket,  // As kUnknown, for sockets.
  kSomeUnixSocket,
  kAnySignal,
  kSignal,  // By number. 0 stands for a timer's.
  kInode,
  kEventfd,
  kTimers,
  kTerminalInput,
  kTerminalOutput,
  kConnection,    // By its two ports.
  kListenedPort,  // By its number.
  kDatagramPort,
  kUnixName,
  kNetlink,
  kSharedFutexes,
  kMessageQueue,
  kSemaphoreSet,
};

Key key_of_channel(Channel channel, uint64_t first = 0, uint64_t second = 0);

// Where the functions below put the keys that they find.
class ChannelKeys {
 public:
  virtual void add(Key key) = 0;
  void add(Channel channel, uint64_t first = 0, uint64_t second = 0) {
    add(key_of_channel(channel, first, second));
  }

 protected:
  ~ChannelKeys() = default;
};

// Where a send or a connect goes. The size is 0 if the call names no address.
struct Destination {
  sockaddr_storage address{};
  size_t size = 0;
};

// What writing to the descriptor, or closing it, can reach.
void add_keys_to_send(int descriptor, const Destination& destination, ChannelKeys& keys);
// What the thread that polls this very descriptor acquires.
void add_keys_to_watch(int descriptor, ChannelKeys& keys);
// What reading it, or finding it ready, can come from. `has_failed` tells of an error, such as a reset.
void add_keys_to_receive(int descriptor, bool has_failed, ChannelKeys& keys);

}  // namespace nv::commit
