// gpuann convert
#include "cli/commands/commands.hpp"
#include "cli/console.hpp"
#include "cli/files/write.hpp"

namespace gpuann::cli {

void run(const ConvertCommand& command) {
  check_output(command.output, {});  // saving is atomic, so a file may be converted in place
  const Index index = Index::load(Context({.devices = "cpu"}), command.input);
  index.save(command.output, command.format);
  note(text("index: ", index.description()));
}

}  // namespace gpuann::cli
