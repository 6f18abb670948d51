// gpuann convert
#include "cli/commands/commands.hpp"
#include "cli/console.hpp"
#include "cli/files/write.hpp"

namespace gpuann::cli {
namespace {

// Faiss has no such scalar codes, so stored vectors get PQ codes in as many lists.
void recode_for_faiss(const Index& index) {
  const gpuann_index_options saved = index.options();
  const bool scalar = saved.kind == GPUANN_KIND_AUTO || saved.kind == GPUANN_KIND_IVF_SCALAR;
  if (!scalar || saved.refine != GPUANN_ON) return;
  auto options = sized<gpuann_index_options>();
  options.kind = GPUANN_KIND_IVF_PQ;
  options.lists = saved.lists;
  options.probes = saved.recall == 0 ? saved.probes : 0;
  ProgressBar bar;
  check(gpuann_index_retrain, index.handle(), &options, bar.call());
  note("Faiss has no such scalar codes, so the index was trained again as IVF-PQ");
}

}  // namespace

void run(const ConvertCommand& command) {
  check_output(command.output, {});  // saving is atomic, so a file may be converted in place
  const Index index = Index::load(Context({.devices = "cpu"}), command.input);
  if (command.format == GPUANN_FORMAT_FAISS) recode_for_faiss(index);
  index.save(command.output, command.format);
  note(text("index: ", index.description()));
}

}  // namespace gpuann::cli
