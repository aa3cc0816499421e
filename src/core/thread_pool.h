// The process's worker threads. They start on first use, sleep between jobs, and are started afresh
// in a forked child, so that data loaders can render.
#pragma once

#include <cstdint>

namespace backlit {

/// A callable taking a task's number, held by reference.
struct TaskFunction {
  void (*call)(const void* closure, std::int64_t task);
  const void* closure;
};

/// Runs tasks 0 to `tasks` - 1 on at most `threads` threads, the caller's among them, and returns
/// when all are done. The first exception that a task throws is thrown again here. Calls from
/// several threads take turns. A task must not call this itself.
void run_tasks(int threads, std::int64_t tasks, TaskFunction function);

/// Inside a task, a number below `threads` that no other thread of the same job has.
int current_worker();

}  // namespace backlit
