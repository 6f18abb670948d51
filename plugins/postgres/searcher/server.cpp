#include "plugins/postgres/searcher/server.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

namespace searcher {
namespace {

constexpr std::chrono::milliseconds kTick{1000};
constexpr std::chrono::milliseconds kPauseWhenOutOfFiles{10};

using Clock = std::chrono::steady_clock;
using Channels = std::vector<std::shared_ptr<Channel>>;

bool is_own_user(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

void serve_and_shut(const Service& service, Channel& channel) noexcept {
  try {
    service.serve(channel);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpuann_searcher: dropping a connection: %s\n", error.what());
  }
  shutdown(channel.socket(), SHUT_RDWR);
}

void accept_backend(int listener, const Service& service, Channels& channels) {
  const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  if (socket < 0) return std::this_thread::sleep_for(kPauseWhenOutOfFiles);
  auto channel = std::make_shared<Channel>(socket);
  if (!is_own_user(socket)) return;
  try {
    std::thread([&service, channel] { serve_and_shut(service, *channel); }).detach();
    channels.push_back(std::move(channel));
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "gpuann_searcher: cannot start a thread: %s\n", error.what());
  }
}

// Gives false when the supervisor is gone. That is checked before a connection is accepted: after a
// crash an index's clock can go back, so a new backend must never meet an old cache.
bool handle_events(const Sockets& sockets, const Service& service, Channels& channels,
                   std::chrono::milliseconds longest_wait) {
  std::vector<pollfd> watched;
  watched.reserve(channels.size() + 2);
  for (const auto& channel : channels) watched.push_back({channel->socket(), POLLRDHUP, 0});
  const pollfd& listener = watched.emplace_back(pollfd{sockets.listener, POLLIN, 0});
  const pollfd& lifeline = watched.emplace_back(pollfd{sockets.lifeline, POLLIN, 0});
  if (poll(watched.data(), watched.size(), longest_wait.count()) < 0) return errno == EINTR;
  if (lifeline.revents != 0) return false;

  for (size_t i = 0; i < channels.size(); ++i) {
    if (watched[i].revents == 0) continue;
    service.on_hang_up(*channels[i]);
    channels[i].reset();
  }
  std::erase(channels, nullptr);
  if (listener.revents != 0) accept_backend(sockets.listener, service, channels);
  return true;
}

}  // namespace

void notify_supervisor(const Sockets& sockets, const Notice& notice) {
  send(sockets.lifeline, &notice, sizeof notice, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void run_server(const Sockets& sockets, const Service& service) noexcept {
  unlink(STARTING_FILE);
  Channels channels;
  Clock::time_point next_tick = Clock::now() + kTick;
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now());
    if (left.count() > 0) {
      if (!handle_events(sockets, service, channels, left)) break;
    } else {
      if (!service.on_tick()) break;
      notify_supervisor(sockets, {});  // a heartbeat
      next_tick = Clock::now() + kTick;
    }
  }
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace searcher
