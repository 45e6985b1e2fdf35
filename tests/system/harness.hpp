#pragma once

// Runs one test body on every rank of a job. GoogleTest's assertions work in the body, and an
// exception that leaves it, or a process that crashes, fails the test.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <ostream>
#include <string_view>

#include "plait/plait.hpp"
#include "tests/support/sanitized.hpp"

namespace plait {

/// What only a hang takes. No test measures time.
inline constexpr std::chrono::seconds patience{60};

enum class Hosting {
  one_runtime,   ///< Threads, with same-process links.
  runtime_each,  ///< Threads, with shared-memory links.
  processes,     ///< Forked, so the test must have no runtime or thread of its own.
  tcp,           ///< Threads with a runtime each, whose links are TCP over loopback.
};

void PrintTo(Hosting hosting, std::ostream* out);

struct TestJob {
  int ranks = 2;
  Hosting hosting = Hosting::one_runtime;
  /// Unset timeouts become `patience`.
  CommunicatorOptions options = {};
  std::function<Runtime()> make_runtime = [] { return Runtime(); };
  /// A process whose body ends with SIGKILL.
  std::optional<int> killed_rank = {};
};

/// What a test body gets.
class Rank {
 public:
  Rank(Runtime its_runtime, Communicator its_world, std::atomic<int>& arrivals);

  /// A barrier that does not use Plait, and so also works once the world has failed.
  void meet();

  /// Destroys the world now.
  void leave() { const Communicator last = std::move(world); }

  [[nodiscard]] int left() const { return (rank + size - 1) % size; }
  [[nodiscard]] int right() const { return (rank + 1) % size; }

  Runtime runtime;
  Communicator world;
  const int rank;
  const int size;

 private:
  std::atomic<int>& arrivals_;
  int meetings_ = 0;
};

using RankBody = std::function<void(Rank&)>;

void run_job(const TestJob& job, const RankBody& body);

/// Runs `body(index)` on `count` threads.
void run_threads(int count, const std::function<void(int)>& body);

/// Sleeps until the condition holds, and throws if it never does.
void eventually(const std::function<bool()>& condition);

/// Whether the action throws an `Error` of this kind, whose message has these words.
testing::AssertionResult fails(ErrorKind kind, std::string_view words,
                               const std::function<void()>& action);

#define EXPECT_FAILS(kind, words, ...) \
  EXPECT_TRUE(fails(ErrorKind::kind, words, [&] { static_cast<void>(__VA_ARGS__); }))

/// The base of a suite whose tests run once for each hosting.
class HostedTest : public testing::TestWithParam<Hosting> {
 protected:
  static void run(int ranks, const RankBody& body) { run(ranks, {}, body); }
  static void run(int ranks, const CommunicatorOptions& options, const RankBody& body) {
    run_job({.ranks = ranks, .hosting = GetParam(), .options = options}, body);
  }
};

#define HOSTED_SUITE(Suite)                                                             \
  using Suite = HostedTest; /* NOLINT(bugprone-macro-parentheses) */                    \
  INSTANTIATE_TEST_SUITE_P(, Suite,                                                     \
                           testing::Values(Hosting::one_runtime, Hosting::runtime_each, \
                                           Hosting::processes, Hosting::tcp),           \
                           testing::PrintToStringParamName())

}  // namespace plait
