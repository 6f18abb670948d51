// gpuann build
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/files/write.hpp"

namespace gpuann::cli {
namespace {

std::vector<int64_t> read_row_ids(const std::string& path, int64_t rows) {
  if (path.empty()) return {};
  IdMatrix matrix = read_ids(path);
  if (std::ssize(matrix.ids) != rows) {
    fail(path, ": it holds ", matrix.ids.size(), " ids, but there are ", rows, " vectors");
  }
  return std::move(matrix.ids);
}

gpuann_index_options as_flat(gpuann_index_options options) {
  options.kind = GPUANN_KIND_FLAT;
  options.lists = options.subquantizers = options.bits = options.refine = options.probes = 0;
  return options;
}

double train(const Index& index, const Vectors& base) {
  ProgressBar bar;
  const Stopwatch watch;
  check(gpuann_index_train, index.handle(), base.data(), base.type, base.count, bar.call());
  return watch.seconds();
}

double add(const Index& index, const Vectors& base, const std::vector<int64_t>& ids) {
  ProgressBar bar;
  const Stopwatch watch;
  check(gpuann_index_add, index.handle(), base.data(), base.type, base.count,
        ids.empty() ? nullptr : ids.data(), bar.call());
  return watch.seconds();
}

}  // namespace

void run(const BuildCommand& command) {
  check_output(command.output, {command.base, command.row_ids});
  const Context context(command.context);
  const Vectors base = read_vectors(command.base);
  const std::vector<int64_t> ids = read_row_ids(command.row_ids, base.count);

  Index index = Index::create(context, base.dimension, command.options);
  const int64_t rows_to_train = index.info().min_training_rows;
  const bool too_few = base.count < rows_to_train;
  if (too_few) index = Index::create(context, base.dimension, as_flat(command.options));

  std::string times;
  concerning(command.base, [&] {
    if (!index.info().trained) times = text("trained in ", decimal(train(index, base), 3), " s, ");
    times += text("added in ", decimal(add(index, base, ids), 3), " s");
  });
  index.save(command.output, GPUANN_FORMAT_NATIVE);

  if (too_few) {
    note(text("training needs ", rows_to_train, " rows and there are ", base.count,
              ", so the index is exact"));
  }
  note(text("device: ", context.description()));
  note(text("index: ", index.description()));
  note(text("build: ", times));
}

}  // namespace gpuann::cli
