// Adding rows to a table: all of them, or none.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <variant>
#include <vector>

#include "src/base/pieces.hpp"
#include "src/index/new_ids.hpp"
#include "src/index/table.hpp"

namespace gpuann {

// Refuses `count` more rows if the table cannot hold them.
void check_room(const Table& table, int64_t count);

using NewRows = std::variant<Rows, EncodedRows>;

// Rows are written past the ends of their lists, where no search looks, until commit() moves those
// ends. Without a commit, the destructor takes the rows out again.
class Insertion {
 public:
  Insertion(Table& table, const NewRows& rows, const NewIds& ids);
  ~Insertion();
  Insertion(const Insertion&) = delete;
  Insertion& operator=(const Insertion&) = delete;

  // Most rows in one write().
  int64_t most_rows() const;

  void write(Piece rows, Call& call);
  void commit();

 private:
  // What a batch may refer to.
  struct Placed {
    NewRows rows;
    std::vector<int64_t> id_buffer;
    std::span<const int64_t> ids;
    std::vector<Place> places;
  };

  void write_to_shards(Piece rows, Call& call);
  void write_to_replicas(Piece rows, Call& call);
  std::unique_ptr<Batch> write_to(int32_t shard, Piece rows, Call& call);
  std::unique_ptr<Batch> make_batch(int32_t shard, Piece rows, Call& call);
  void assign_places(int32_t shard, std::span<const uint32_t> lists, Placed& placed);
  [[noreturn]] void refuse_known(int64_t id) const;
  bool is_committed(Location location) const;

  enum class Sizes : uint8_t { committed, grown };
  void publish(Sizes sizes);
  void forget_new_ids(const Roster& roster);

  Table& table_;
  NewRows rows_;
  const NewIds& ids_;
  std::vector<Placed> placed_;  // [shard]: its latest batch
  std::mutex id_map_mutex_;     // shards write side by side
  bool committed_ = false;
};

}  // namespace gpuann
