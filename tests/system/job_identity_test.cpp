// Who gets into a job: not another job's ranks, and not a stranger.

#include <filesystem>
#include <thread>

#include "apps/library/startup/meeting_choice.hpp"
#include "platform/os/read_file.hpp"
#include "tests/support/child.hpp"
#include "tests/support/scratch_folder.hpp"
#include "tests/system/crowd.hpp"
#include "tests/system/harness.hpp"
#include "tests/system/hosts.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// Rank n runs on host n. Both have the folder as their home.
class JobIdentity : public ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    if (const std::string why = TwoHosts::why_impossible(); !why.empty()) GTEST_SKIP() << why;
    hosts_.emplace();
  }

  void start(Crowd& job, int host, Words variables) {
    variables.insert(variables.begin(), "HOME=" + folder.string());
    job.start(hosts_->on(host, {first_program()}), variables);
  }

  static Words by_hand(int rank, const Words& more = {}) {
    return seat(rank, 2, TwoHosts::address(0), more);
  }

  ProcessResult run_pair(const std::function<Words(int)>& variables) {
    Crowd job;
    for (const int rank : {0, 1}) start(job, rank, variables(rank));
    return job.finish();
  }

  void await_roots(std::size_t count) {
    eventually([&] { return lines_of(hosts_->run(0, {"ss", "-Hltn"})).size() >= count; });
  }

  [[nodiscard]] fs::path secret_file() const { return folder / ".plait/secret"; }

 private:
  std::optional<TwoHosts> hosts_;
};

void expect_no_sum(const ProcessResult& result, const std::string& words) {
  EXPECT_NE(result.exit_code, 0);
  EXPECT_EQ(result.output, "");
  EXPECT_THAT(result.errors, HasSubstr(words));
}

TEST_F(JobIdentity, TwoJobsThatNothingTellsApartBothFailOnAllRanks) {
  Crowd a0, b0, b1, a1;
  start(a0, 0, by_hand(0));
  await_roots(1);
  start(b0, 0, by_hand(0));
  expect_no_sum(b0.finish(), "its own PLAIT_JOB");
  start(b1, 1, by_hand(1, {"PLAIT_CONNECT_TIMEOUT=5"}));
  start(a1, 1, by_hand(1, {"PLAIT_CONNECT_TIMEOUT=5"}));
  for (Crowd* rank : {&b1, &a1, &a0}) expect_no_sum(rank->finish(), "its own PLAIT_JOB");
}

TEST_F(JobIdentity, SoDoTwoAtOnePort) {
  const std::string root = TwoHosts::address(0) + ":4000";
  Crowd a0, b0;
  start(a0, 0, seat(0, 2, root));
  await_roots(1);
  start(b0, 0, seat(0, 2, root));
  for (Crowd* rank : {&b0, &a0}) expect_no_sum(rank->finish(), "its own PLAIT_JOB");
}

TEST_F(JobIdentity, APortDoesNotNameAJobSinceAnotherMayHaveCopiedIt) {
  const std::function<Words(int)> ways[]{
      [](int rank) { return by_hand(rank); },
      [](int rank) { return seat(rank, 2, TwoHosts::address(0) + ":4000"); },
      [](int rank) {
        return Words{fmt::format("RANK={}", rank), "WORLD_SIZE=2", "MASTER_PORT=29500",
                     "MASTER_ADDR=" + TwoHosts::address(0)};
      }};
  for (const auto& way : ways) {
    for (const bool is_named : {false, true}) {
      EXPECT_TRUE(passes_in_child([&] {
        for (const std::string& word : way(0)) ::putenv(::strdup(word.c_str()));
        ::setenv("HOME", folder.c_str(), 1);
        if (is_named) ::setenv("PLAIT_JOB", "a", 1);
        EXPECT_EQ(meeting_point_of(read_launch()).nameless, !is_named);
      }));
    }
  }
}

// The jobs differ in a setting on which ranks must agree, so ranks that mixed would fail.
TEST_F(JobIdentity, TwoJobsThatAnythingTellsApartEachGetTheirOwnRanks) {
  const std::function<Words(int, const std::string&)> ways[]{
      [](int rank, const std::string& job) { return by_hand(rank, {"PLAIT_JOB=" + job}); },
      [](int rank, const std::string& job) { return by_hand(rank, {"PLAIT_SECRET=" + job}); },
      [](int rank, const std::string& job) {
        return Words{fmt::format("PMI_RANK={}", rank), "PMI_SIZE=2", "MPI_LOCALNRANKS=1",
                     "I_MPI_HYDRA_UUID=" + job, "PLAIT_ROOT=" + TwoHosts::address(0)};
      }};
  for (const auto& way : ways) {
    const auto start_rank = [&](Crowd& crowd, int rank, const std::string& job) {
      Words variables = way(rank, job);
      variables.push_back("PLAIT_BUFFSIZE=" + job);
      start(crowd, rank, variables);
    };
    Crowd a, b;
    start_rank(a, 0, "1");
    await_roots(1);
    start_rank(b, 0, "2");
    await_roots(2);
    start_rank(b, 1, "2");
    expect_sums(b.finish(), 2);
    start_rank(a, 1, "1");
    expect_sums(a.finish(), 2);
  }
}

TEST_F(JobIdentity, RanksMeetWhateverTheirAgentsCountAndRank0CallsItself) {
  for (const std::string own_name : {"localhost", "127.0.0.1"}) {
    const auto variables = [&](int rank) {
      return Words{fmt::format("RANK={}", rank),
                   "WORLD_SIZE=2",
                   "MASTER_PORT=23456",
                   "MASTER_ADDR=" + (rank == 0 ? own_name : TwoHosts::address(0)),
                   "TORCHELASTIC_RUN_ID=job",
                   fmt::format("TORCHELASTIC_RESTART_COUNT={}", rank)};
    };
    expect_sums(run_pair(variables), 2);
  }
}

TEST_F(JobIdentity, WithNoSecretSetOnlyTheUsersOwnRanksGetIn) {
  Crowd job, stranger;
  start(job, 0, by_hand(0, {"PLAIT_JOB=known"}));
  fs::create_directory(folder / "stranger");
  start(stranger, 1, by_hand(1, {"PLAIT_JOB=known", "HOME=" + (folder / "stranger").string()}));
  expect_no_sum(stranger.finish(), "set PLAIT_SECRET");
  start(job, 1, by_hand(1, {"PLAIT_JOB=known"}));
  expect_sums(job.finish(), 2);

  EXPECT_EQ(fs::status(secret_file()).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / ".plait"), {}), 1);
  const std::string secret = read_file(secret_file(), 100);
  EXPECT_GE(secret.size(), 64);
  expect_sums(run_pair([&](int rank) {
                return by_hand(rank, {"PLAIT_JOB=j", rank == 0 ? "PLAIT_SECRET=" + secret : "A=b"});
              }),
              2);
}

TEST_F(JobIdentity, AJobThatCanHaveNoSecretIsRefused) {
  const auto expect_refusal = [&](const std::string& home, const std::string& why) {
    const ProcessResult result =
        run_pair([&](int rank) { return by_hand(rank, {"HOME=" + home}); });
    expect_no_sum(result, why);
    EXPECT_THAT(result.errors, HasSubstr("set PLAIT_SECRET"));
  };
  expect_refusal("", "HOME is not set");
  expect_refusal("/proc", "cannot create");
  fs::create_directory(folder / ".plait");
  fs::permissions(file_with(".plait/secret", "seen"), fs::perms::owner_all | fs::perms::group_read);
  expect_refusal(folder, "open to other users");
  fs::permissions(file_with(".plait/secret", "\n"), fs::perms::owner_all);
  expect_refusal(folder, "is empty");
}

TEST_F(JobIdentity, AJobOnLoopbackNeedsNoHome) {
  Crowd job;
  for (const int rank : {0, 1}) start(job, 0, seat(rank, 2, "127.0.0.1:4000", {"HOME=/proc"}));
  expect_sums(job.finish(), 2);
}

}  // namespace
}  // namespace plait
