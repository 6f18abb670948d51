// Answers the requests of one backend.
#pragma once

#include <memory>
#include <optional>

#include "plugins/postgres/searcher/caches.hpp"
#include "plugins/postgres/searcher/channel.hpp"
#include "plugins/postgres/searcher/library.hpp"
#include "plugins/postgres/searcher/trainer.hpp"

namespace searcher {

class Session {
 public:
  Session(const Library& library, Caches& caches, Channel& channel);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Returns when the backend hangs up.
  void serve();

 private:
  void answer(Message& message);
  void abandon(const Failure& failure);
  void check_file_once(const CacheKey& key);

  void search(Message& message);
  void begin_sync(Message& message);
  void set_model(Message& message);
  void apply_changes(Message& message);
  SyncProgress apply(Caches::Lease& lease, Message& message);
  void judge_model(Message& message);
  void train(Message& message);
  void begin_encoding(Message& message);
  void encode_rows(Message& message);
  void report(Message& message);

  Caches::Lease& lease() const;
  void end_sync();

  const Library& library_;
  Caches& caches_;
  Channel& channel_;
  gpuann_call_options call_;
  std::shared_ptr<Caches::Lease> lease_;
  std::optional<CacheKey> spare_;  // of the last model that it loaded before its use
  CacheKey checked_{};
  std::vector<uint8_t> code_room_;  // while it syncs
  Index encoder_;
  Shape encoded_shape_{};
  Trainer trainer_{library_, call_};
};

}  // namespace searcher
