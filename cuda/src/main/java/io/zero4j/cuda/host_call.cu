#include "prelude.cuh"

// Holds its stream while the host runs a task. Both pointers are pinned host memory.
// Asking and waiting are one kernel, so that nothing can be queued between them.
KERNEL void host_call(volatile long long* mailbox, const volatile long long* closed, long long task) {
  __threadfence_system();
  *mailbox = task;
  __threadfence_system();
  while (*mailbox != 0 && *closed == 0) __nanosleep(2000);
  __threadfence_system();
}
