#include "core/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#if defined(__unix__) || defined(__APPLE__)
#include <pthread.h>
#endif

namespace backlit {
namespace {

thread_local int worker_number = 0;

/// Consecutive tasks, which one worker starts on and the others join when they have no more.
struct alignas(64) Share {
  std::atomic<std::int64_t> next;
  std::int64_t end;
};

/// Workers keep far apart. Side by side they would fault on the same huge pages, and the kernel
/// would clear each page for every one of them.
struct Job {
  Job(TaskFunction function, std::int64_t tasks, int helpers)
      : function(function), helpers(helpers), shares(helpers + 1) {
    for (int i = 0; i <= helpers; ++i) {
      shares[i].next = tasks * i / (helpers + 1);
      shares[i].end = tasks * (i + 1) / (helpers + 1);
    }
  }

  void work(int worker) noexcept {
    try {
      for (int i = 0; i <= helpers; ++i) {
        auto& [next, end] = shares[(worker + i) % shares.size()];
        for (std::int64_t task = next++; task < end; task = next++) {
          function.call(function.closure, task);
        }
      }
    } catch (...) {
      for (auto& [next, end] : shares) next = end;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  }

  TaskFunction function;
  int helpers;  ///< Workers 1 to `helpers` may join.
  std::vector<Share> shares;
  std::once_flag failed;
  std::exception_ptr failure;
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

    job.work(0);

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
      job.work(number);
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
  if (helpers <= 0) {
    for (std::int64_t task = 0; task < tasks; ++task) function.call(function.closure, task);
    return;
  }
  Job job(function, tasks, helpers);
  pool().run(job);
  if (job.failure) std::rethrow_exception(job.failure);
}

int current_worker() { return worker_number; }

}  // namespace backlit
