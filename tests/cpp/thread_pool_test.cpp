#include "core/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#if defined(__unix__)
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace backlit {
namespace {

template <class Task>
void run(int threads, std::int64_t tasks, const Task& task) {
  const auto call = [](const void* closure, std::int64_t i) {
    (*static_cast<const Task*>(closure))(i);
  };
  run_tasks(threads, tasks, {call, &task});
}

bool runs_each_task_once(int threads, int tasks) {
  std::vector<int> runs(tasks);
  run(threads, tasks, [&](std::int64_t i) { ++runs[i]; });
  return std::ranges::count(runs, 1) == tasks;
}

/// The workers' numbers, from tasks that can only end if all run at once.
std::set<int> workers_that_meet(int threads) {
  std::latch all_here(threads);
  std::vector<int> workers(threads);
  run(threads, threads, [&](std::int64_t i) {
    workers[i] = current_worker();
    all_here.arrive_and_wait();
  });
  return {workers.begin(), workers.end()};
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 7}) {
    for (const int tasks : {0, 1, 3, 1000}) EXPECT_TRUE(runs_each_task_once(threads, tasks));
  }
}

TEST(ThreadPool, NumbersItsWorkersBelowTheThreadCount) {
  EXPECT_EQ(workers_that_meet(5), (std::set{0, 1, 2, 3, 4}));
  EXPECT_EQ(workers_that_meet(2), (std::set{0, 1}));
}

TEST(ThreadPool, PassesOnAnExceptionAndWorksAfterIt) {
  const auto task = [](std::int64_t i) {
    if (i % 10 == 7) throw std::range_error("a task failed");
  };
  EXPECT_THROW(run(4, 100, task), std::range_error);
  EXPECT_TRUE(runs_each_task_once(4, 100));
}

TEST(ThreadPool, ServesSeveralCallers) {
  std::atomic<int> right = 0;
  std::vector<std::thread> callers;
  for (int threads = 1; threads <= 4; ++threads) {
    callers.emplace_back([&right, threads] {
      for (int job = 0; job < 200; ++job) right += runs_each_task_once(threads, 16) ? 1 : 0;
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(right, 800);
}

// ThreadSanitizer cannot follow a forked child that starts threads.
#if defined(__unix__) && !defined(__SANITIZE_THREAD__)
TEST(ThreadPool, StartsAfreshInAChildForkedDuringAJob) {
  std::latch started(2);
  std::latch forked(1);
  std::thread caller([&] {
    run(2, 2, [&](std::int64_t /*task*/) {
      started.count_down();
      forked.wait();
    });
  });
  started.wait();

  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(workers_that_meet(3).size() == 3 ? 0 : 1);
  }
  forked.count_down();
  caller.join();

  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace backlit
