// The arguments that each command takes.
#pragma once

namespace gpuann::cli {

// Runs the command that the arguments name, or answers --help or --version.
void parse_and_run(int argc, char** argv);

}  // namespace gpuann::cli
