#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#if defined(__unix__) || defined(__APPLE__)
#include <pthread.h>
#endif

namespace backlit {
namespace {

thread_local int worker_number = 0;

struct Job {
  TaskFunction function;
  std::int64_t tasks;
  int helpers;  ///< Workers 1 to `helpers` may join.
  std::atomic<std::int64_t> next{0};
  std::once_flag failed{};
  std::exception_ptr failure{};

  void work() noexcept {
    try {
      for (std::int64_t task = next++; task < tasks; task = next++) {
        function.call(function.closure, task);
      }
    } catch (...) {
      next = tasks;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  }
};

class Pool {
 public:
  void run(Job& job) {
    const std::scoped_lock turn(callers_);
    std::unique_lock lock(state_);
    for (; workers_ < job.helpers; ++workers_)
      std::thread(&Pool::serve, this, workers_ + 1).detach();
    job_ = &job;
    ++jobs_posted_;
    lock.unlock();
    posted_.notify_all();

    job.work();

    // Workers that have not woken by now are not waited for.
    lock.lock();
    job_ = nullptr;
    idle_.wait(lock, [&] { return working_ == 0; });
  }

 private:
  [[noreturn]] void serve(int number) {
    worker_number = number;
    std::uint64_t seen = 0;
    std::unique_lock lock(state_);
    while (true) {
      posted_.wait(lock, [&] { return job_ != nullptr && jobs_posted_ != seen; });
      seen = jobs_posted_;
      Job& job = *job_;
      if (number > job.helpers) continue;
      ++working_;
      lock.unlock();
      job.work();
      lock.lock();
      if (--working_ == 0) idle_.notify_one();
    }
  }

  std::mutex callers_;
  std::mutex state_;
  std::condition_variable posted_;
  std::condition_variable idle_;
  Job* job_ = nullptr;
  std::uint64_t jobs_posted_ = 0;
  int workers_ = 0;
  int working_ = 0;
};

// A pool is never destroyed: its threads may outlive static destructors, and in a forked child its
// locks may be held by threads that no longer exist.
Pool& pool() {
  static Pool* instance = [] {
#if defined(__unix__) || defined(__APPLE__)
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
#endif
    return new Pool;
  }();
  return *instance;
}

}  // namespace

void run_tasks(int threads, std::int64_t tasks, TaskFunction function) {
  const auto helpers = static_cast<int>(std::min<std::int64_t>(threads, tasks)) - 1;
  Job job{.function = function, .tasks = tasks, .helpers = helpers};
  if (helpers > 0) pool().run(job);
  else job.work();
  if (job.failure) std::rethrow_exception(job.failure);
}

int current_worker() { return worker_number; }

}  // namespace backlit
