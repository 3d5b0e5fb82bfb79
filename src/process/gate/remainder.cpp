#include "process/gate/remainder.h"

#include "process/user_memory.h"

namespace nv::process {
namespace {

bool is_stream(long socket) {
  int type = 0;
  socklen_t size = sizeof type;
  return os::sys(SYS_getsockopt, socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

}  // namespace

bool Remainder::load_parts() {
  long address = call_[1];
  size_t count = call_[2];
  if (call_.number == SYS_sendmsg) {
    if (!read_user(message_, call_[1])) return false;
    address = os::to_word(message_.msg_iov);
    count = message_.msg_iovlen;
  }
  left_ = {parts_, std::min(count, std::size(parts_))};
  if (call_.number == SYS_writev || call_.number == SYS_sendmsg)
    return nv_copy(parts_, at(address), left_.size_bytes());
  left_ = {parts_, 1};
  parts_[0] = {at(address), count};
  return call_.number == SYS_write || call_.number == SYS_sendto ||
         (call_.number == SYS_recvfrom && (call_[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
          is_stream(call_[0]));
}

bool Remainder::is_left_by(long result) {
  if (result <= 0 || (moved_ == 0 && !load_parts())) return false;
  size_t size = 0;
  for (const iovec& part : left_) size += part.iov_len;
  return static_cast<size_t>(result) < size;
}

void Remainder::advance(long moved) {
  moved_ += moved;
  for (; static_cast<size_t>(moved) >= left_[0].iov_len; left_ = left_.subspan(1))
    moved -= static_cast<long>(left_[0].iov_len);
  left_[0] = {static_cast<std::byte*>(left_[0].iov_base) + moved, left_[0].iov_len - moved};
  if (call_.number == SYS_sendmsg) {
    // The control data went with the first byte.
    message_ = {message_.msg_name, message_.msg_namelen, left_.data(), left_.size(), nullptr, 0, 0};
    call_[1] = os::to_word(&message_);
  } else {
    call_[1] = call_.number == SYS_writev ? os::to_word(left_.data()) : os::to_word(left_[0].iov_base);
    call_[2] = static_cast<long>(call_.number == SYS_writev ? left_.size() : left_[0].iov_len);
  }
}

}  // namespace nv::process
