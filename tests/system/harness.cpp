#include "tests/system/harness.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "apps/kit/expectations.hpp"
#include "platform/os/random.hpp"

namespace plait {
namespace {

void report_exceptions(const std::string& who, const std::function<void()>& action) {
  SCOPED_TRACE(who);
  try {
    action();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "uncaught: " << error.what();
  }
}

/// A counter that forked processes share.
std::shared_ptr<std::atomic<int>> make_counter() {
  constexpr std::size_t bytes = sizeof(std::atomic<int>);
  void* page = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  return {new (page) std::atomic<int>(0), [](void* start) { ::munmap(start, bytes); }};
}

void run_as_threads(const TestJob& job, const RankBody& body, std::atomic<int>& arrivals) {
  const Runtime first = job.make_runtime();
  const std::string token = first.create_root_token();
  run_threads(job.ranks, [&](int rank) {
    const Runtime runtime =
        rank == 0 || job.hosting == Hosting::one_runtime ? first : job.make_runtime();
    Rank self(runtime, Communicator::from_token(runtime, token, rank, job.ranks, job.options),
              arrivals);
    body(self);
  });
}

[[noreturn]] void become_rank(const TestJob& job, int rank, const std::string& root,
                              const RankBody& body, std::atomic<int>& arrivals) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::setenv("PLAIT_RANK", std::to_string(rank).c_str(), 1);
  ::setenv("PLAIT_SIZE", std::to_string(job.ranks).c_str(), 1);
  ::setenv("PLAIT_ROOT", root.c_str(), 1);
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  const int inherited_failures = result.total_part_count();
  report_exceptions("process " + std::to_string(rank), [&] {
    Runtime runtime = job.make_runtime();
    Communicator world = Communicator::from_environment(runtime, job.options);
    Rank self(std::move(runtime), std::move(world), arrivals);
    body(self);
  });
  std::fflush(nullptr);
  ::_exit(result.total_part_count() == inherited_failures ? 0 : 1);
}

void run_as_processes(const TestJob& job, const RankBody& body, std::atomic<int>& arrivals) {
  const std::string root = "unix:plait-test-" + random_hex(16);
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int rank = 0; rank < job.ranks; ++rank) {
    const pid_t child = ::fork();
    if (child == 0) become_rank(job, rank, root, body, arrivals);
    ASSERT_GT(child, 0) << "cannot fork";
    children.push_back(child);
  }
  for (int rank = 0; rank < job.ranks; ++rank) {
    int status = 0;
    ASSERT_EQ(::waitpid(children[rank], &status, 0), children[rank]);
    const int exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    EXPECT_EQ(exit_code, rank == job.killed_rank ? 128 + SIGKILL : 0)
        << "process " << rank << " of " << job.ranks << " failed; its own report is above";
  }
}

}  // namespace

void PrintTo(Hosting hosting, std::ostream* out) {
  *out << std::array{"one_runtime", "runtime_each", "processes", "tcp"}.at(
      static_cast<int>(hosting));
}

Rank::Rank(Runtime its_runtime, Communicator its_world, std::atomic<int>& arrivals)
    : runtime(std::move(its_runtime)),
      world(std::move(its_world)),
      rank(world.rank()),
      size(world.size()),
      arrivals_(arrivals) {}

void Rank::meet() {
  const int everyone = ++meetings_ * size;
  ++arrivals_;
  eventually([&] { return arrivals_ >= everyone; });
}

void run_job(const TestJob& job, const RankBody& body) {
  TestJob bounded = job;
  bounded.options.timeout = job.options.timeout.value_or(patience);
  bounded.options.connect_timeout = job.options.connect_timeout.value_or(patience);
  if (job.hosting == Hosting::tcp) bounded.options.transport = "tcp";
  const auto run = job.hosting == Hosting::processes ? run_as_processes : run_as_threads;
  run(bounded, body, *make_counter());
}

void run_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    const std::string who = "thread " + std::to_string(index) + " of " + std::to_string(count);
    threads.emplace_back([&body, index, who] { report_exceptions(who, [&] { body(index); }); });
  }
}

void eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

testing::AssertionResult fails(ErrorKind kind, std::string_view words,
                               const std::function<void()>& action) {
  return kit::fails(action, kind, words);
}

}  // namespace plait
