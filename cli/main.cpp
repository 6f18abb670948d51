// The gpuann command, and how it ends.
#include <cstdlib>
#include <new>

#include "cli/command_line.hpp"
#include "cli/console.hpp"
#include "cli/text.hpp"

namespace {

constexpr int kUsageExit = 2;

int report(std::string_view cause, int exit_status) {
  gpuann::cli::note(gpuann::cli::text("gpuann: ", cause));
  return exit_status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    gpuann::cli::parse_and_run(argc, argv);
    return EXIT_SUCCESS;
  } catch (const gpuann::cli::UsageError& error) {
    return report(error.what(), kUsageExit);
  } catch (const std::bad_alloc&) {
    return report("out of memory", EXIT_FAILURE);
  } catch (const std::length_error&) {
    return report("out of memory", EXIT_FAILURE);
  } catch (const std::exception& error) {
    return report(error.what(), EXIT_FAILURE);
  }
}
