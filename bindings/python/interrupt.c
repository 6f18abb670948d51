/* Ctrl-C for the Python package. Python handles a signal only between its own instructions, so
 * during a call the main thread lends SIGINT to this handler, which cancels the call. The signal is
 * raised again afterwards, so Python never meets it inside a callback. */
#define _POSIX_C_SOURCE 200809L

#include <signal.h>
#include <stddef.h>

#include "gpuann.h"

void gpuann_python_watch(gpuann_cancel_token* token);
int32_t gpuann_python_unwatch(void);

static struct sigaction pythons;
static gpuann_cancel_token* watched;
static volatile sig_atomic_t interrupted;

static void on_interrupt(int number) {
  gpuann_cancel_token* token = __atomic_load_n(&watched, __ATOMIC_SEQ_CST);
  interrupted = 1;
  if (token == NULL) {
    raise(number); /* it reached another thread just as the call ended */
  } else if (pythons.sa_handler != SIG_IGN) {
    gpuann_cancel(token);
  }
}

void gpuann_python_watch(gpuann_cancel_token* token) {
  struct sigaction ours = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
  if (watched != NULL) return;
  interrupted = 0;
  __atomic_store_n(&watched, token, __ATOMIC_SEQ_CST);
  sigaction(SIGINT, &ours, &pythons);
}

/* Gives 1 if there was a signal. */
int32_t gpuann_python_unwatch(void) {
  if (watched == NULL) return 0;
  sigaction(SIGINT, &pythons, NULL);
  __atomic_store_n(&watched, NULL, __ATOMIC_SEQ_CST);
  if (!interrupted) return 0;
  raise(SIGINT);
  return 1;
}
