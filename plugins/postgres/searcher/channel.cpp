#include "plugins/postgres/searcher/channel.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <vector>

namespace searcher {
namespace {

constexpr size_t kUsualCapacity = 128 << 10;  // holds any single query
constexpr uint64_t kMostBodyBytes = uint64_t{1} << 40;

void skip_sent(std::span<iovec>& pieces, size_t sent) {
  while (!pieces.empty() && sent >= pieces.front().iov_len) {
    sent -= pieces.front().iov_len;
    pieces = pieces.subspan(1);
  }
  if (pieces.empty()) return;
  iovec& first = pieces.front();
  first = {static_cast<std::byte*>(first.iov_base) + sent, first.iov_len - sent};
}

iovec piece_of(Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

}  // namespace

Channel::~Channel() { close(socket_); }

// A backend sends nothing more until it has the reply, so reading ahead takes no other request.
bool Channel::receive_until(size_t least, size_t& received) {
  while (received < least) {
    const ssize_t count = recv(socket_, &buffer_[received], capacity_ - received, 0);
    if (count > 0) {
      received += count;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

void Channel::resize_buffer(size_t capacity, size_t kept) {
  auto resized = std::make_unique_for_overwrite<std::byte[]>(capacity);
  std::copy_n(buffer_.get(), kept, resized.get());
  buffer_ = std::move(resized);
  capacity_ = capacity;
}

void Channel::release_large_buffer() {
  if (capacity_ > kUsualCapacity) resize_buffer(kUsualCapacity, 0);
}

std::optional<Message> Channel::receive() {
  if (!buffer_) resize_buffer(kUsualCapacity, 0);
  MessageHeader header{};
  size_t received = 0;
  if (!receive_until(sizeof header, received)) return std::nullopt;
  std::memcpy(&header, buffer_.get(), sizeof header);
  if (header.size > kMostBodyBytes || received > sizeof header + header.size) return std::nullopt;

  // A large buffer serves a run of large requests, and goes with the first small one.
  const size_t size = sizeof header + header.size;
  if (size > capacity_ || (size <= kUsualCapacity && capacity_ > kUsualCapacity)) {
    resize_buffer(std::max(size, kUsualCapacity), received);
  }
  if (!receive_until(size, received)) return std::nullopt;
  return Message(header, {buffer_.get() + sizeof header, header.size});
}

void Channel::reply_failure(const Failure& failure) {
  send(failure.outcome(), {std::as_bytes(std::span(std::string_view(failure.what())))});
}

// A failure shows in the next receive.
void Channel::send(Outcome outcome, std::initializer_list<Bytes> parts) const {
  MessageHeader header{PROTOCOL_VERSION, outcome, 0};
  std::vector<iovec> pieces{piece_of(bytes_of(header))};
  for (const Bytes part : parts) {
    header.size += part.size();
    pieces.push_back(piece_of(part));
  }
  for (std::span rest(pieces); !rest.empty();) {
    msghdr message{};
    message.msg_iov = rest.data();
    message.msg_iovlen = rest.size();
    const ssize_t sent = sendmsg(socket_, &message, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    skip_sent(rest, std::max<ssize_t>(sent, 0));
  }
}

}  // namespace searcher
