#pragma once

#include <stdexcept>
#include <string>

#include "plugins/postgres/protocol.h"

namespace searcher {

// Ends a request, and becomes its reply.
class Failure : public std::runtime_error {
 public:
  Failure(Outcome outcome, const std::string& message)
      : std::runtime_error(message), outcome_(outcome) {}

  Outcome outcome() const { return outcome_; }

 private:
  Outcome outcome_;
};

}  // namespace searcher
