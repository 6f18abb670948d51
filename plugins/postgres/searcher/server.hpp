// Accepts backends' connections, and gives each a thread.
#pragma once

#include <functional>

#include "plugins/postgres/searcher/channel.hpp"

namespace searcher {

// The supervisor's two sockets.
struct Sockets {
  int listener;
  int lifeline;
};

struct Service {
  std::function<void(Channel&)> serve;  // on the connection's own thread
  std::function<void(Channel&)> on_hang_up;
  std::function<bool()> on_tick;  // about once a second; false stops the server
};

// It never waits, and so may be lost.
void notify_supervisor(const Sockets& sockets, const Notice& notice);

// Ends the process when the supervisor is gone, without waiting for any thread.
[[noreturn]] void run_server(const Sockets& sockets, const Service& service) noexcept;

}  // namespace searcher
