// With few queries a scan waits for memory, so the rows are estimated where they lie.
#include <algorithm>
#include <array>

#include "cpu/fast/rounding.hpp"
#include "cpu/fast/scans.hpp"

namespace gpuann::cpu {
namespace {

class RowWorker {
 public:
  RowWorker(const RowSource& source, const Scope& scope, std::span<Shortlist> shortlists,
            int64_t task_rows)
      : source_(source),
        scope_(scope),
        shortlists_(shortlists),
        task_rows_(task_rows),
        judge_(source),
        rounding_(source.dimension()),
        buffer_(source.buffer_size(kMaskRows)) {}

  void run(int64_t task) {
    scope_.checkpoint();
    const int64_t end = std::min<int64_t>(source_.size(0), (task + 1) * task_rows_);
    for (int64_t slot = task * task_rows_; slot < end; slot += kMaskRows) {
      const Place first{0, static_cast<uint32_t>(slot)};
      if (source_.eligible(first, scope_) == 0) continue;
      const Matrix rows =
          source_.read(first, std::min<int64_t>(kMaskRows, end - slot), buffer_.data());
      for (Shortlist& shortlist : shortlists_) score(first, rows, shortlist);
    }
  }

 private:
  void score(Place first, Matrix rows, Shortlist& shortlist) {
    const float margin =
        rounding_.margin_of_sum(source_.estimate(shortlist.query(), rows, scores_.data()));
    const float limit = shortlist.limit(0, margin);
    const uint32_t mask =
        source_.kernels().mask_values(scores_.data(), 1, limit) & source_.eligible(first, scope_);
    if (mask != 0) shortlist.offer({first, mask, scores_.data(), 1, 0, margin}, judge_);
  }

  const RowSource& source_;
  const Scope& scope_;
  std::span<Shortlist> shortlists_;
  int64_t task_rows_;
  Judge judge_;
  Rounding rounding_;
  Aligned<float> buffer_;
  std::array<float, kMaskRows> scores_{};
};

}  // namespace

void scan_rows(const Machine& machine, const RowSource& source, const Scope& scope,
               std::span<Shortlist> shortlists) {
  const int64_t row_cycles = std::ssize(shortlists) * (source.dimension() / 4 + 8);
  const int64_t task_rows = round_up(ceil_div(kCyclesWorthSharing, row_cycles), kMaskRows);
  const uint64_t bytes = sizeof(float) * source.buffer_size(kMaskRows + 3);
  machine.share(ceil_div(source.size(0), task_rows), machine.workers(bytes),
                [&] { return RowWorker(source, scope, shortlists, task_rows); });
}

}  // namespace gpuann::cpu
