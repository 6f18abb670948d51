// For tests that change the process.
#pragma once

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

namespace gpuann {

// Whether `check` returns true in a forked child, without hanging.
template <class Check>
bool holds_in_a_child(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

inline void forbid_new_threads() {
  pthread_attr_t vast;
  pthread_attr_init(&vast);
  pthread_attr_setstacksize(&vast, size_t{1} << 60U);
  pthread_setattr_default_np(&vast);
}

}  // namespace gpuann
