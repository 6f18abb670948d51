// Messages on one backend's connection.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>

#include "plugins/postgres/protocol.h"
#include "plugins/postgres/searcher/bytes.hpp"
#include "plugins/postgres/searcher/failure.hpp"

namespace searcher {

// Its body is taken apart from the front, and lasts until the next message is received.
class Message {
 public:
  Message(const MessageHeader& header, Bytes body) : header_(header), rest_(body) {}

  const MessageHeader& header() const { return header_; }
  Bytes rest() const { return rest_; }

  Bytes take_rows(int64_t count, size_t bytes_each) {
    if (count < 0 || bytes_each == 0 || static_cast<size_t>(count) > rest_.size() / bytes_each) {
      throw Failure(OUTCOME_FAILED, "the search process got too short a request");
    }
    const Bytes taken = rest_.first(count * bytes_each);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  std::span<const T> take_array(int64_t count) {
    return {reinterpret_cast<const T*>(take_rows(count, sizeof(T)).data()),
            static_cast<size_t>(count)};
  }

  template <class T>
  const T& take() {
    return take_array<T>(1).front();
  }

 private:
  MessageHeader header_;
  Bytes rest_;
};

class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  int socket() const { return socket_; }

  // Is triggered when the backend hangs up.
  gpuann_cancel_token* cancel_token() { return &cancel_token_; }

  // Gives nothing once the backend has hung up.
  std::optional<Message> receive();

  void reply(std::initializer_list<Bytes> parts = {}) { send(OUTCOME_OK, parts); }
  void reply_failure(const Failure& failure);

  // For when the connection may now lie idle. It ends the last message.
  void release_large_buffer();

 private:
  bool receive_until(size_t least, size_t& received);
  void resize_buffer(size_t capacity, size_t kept);
  void send(Outcome outcome, std::initializer_list<Bytes> parts) const;

  int socket_;
  gpuann_cancel_token cancel_token_{};
  std::unique_ptr<std::byte[]> buffer_;
  size_t capacity_ = 0;
};

}  // namespace searcher
