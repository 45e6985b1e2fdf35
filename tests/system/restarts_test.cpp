// A host's store outlives the ranks, and keeps whatever a try that was killed has left in it.

#include "tests/support/scratch_folder.hpp"
#include "tests/system/faults.hpp"
#include "tests/system/folder_store.hpp"

namespace plait {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

/// Ends the start-ups that use it all at once, leaving nothing more behind, as a launcher's SIGKILL
/// would.
class MortalStore final : public Store {
 public:
  struct Killed : std::runtime_error {
    Killed() : std::runtime_error("killed") {}
  };

  MortalStore(Store& store, int writes) : store_(store), writes_left_(writes) {}

  void set(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    if (writes_left_ <= 0) throw Killed();
    store_.set(key, value);
    --writes_left_;
  }
  std::optional<std::string> get(const std::string& key,
                                 std::chrono::milliseconds timeout) override {
    for (const auto end = std::chrono::steady_clock::now() + timeout;;
         std::this_thread::sleep_for(1ms)) {
      if (writes_left_ <= 0) throw Killed();
      std::optional<std::string> value = store_.get(key, 0ms);
      if (value || std::chrono::steady_clock::now() >= end) return value;
    }
  }

 private:
  Store& store_;
  std::mutex mutex_;
  std::atomic<int> writes_left_;
};

class Restarts : public ScratchFolder {
 protected:
  static void kill_after(Store& store, int writes, const std::vector<int>& ranks) {
    MortalStore mortal(store, writes);
    const Runtime runtime;
    run_threads(static_cast<int>(ranks.size()), [&](int index) {
      EXPECT_ANY_THROW(Communicator::from_store(runtime, mortal, ranks[index], 3));
    });
  }

  static void expect_to_meet(Store& store, int late_rank) {
    const Runtime runtime;
    run_threads(3, [&](int rank) {
      if (rank == late_rank) std::this_thread::sleep_for(20ms);
      auto group = Communicator::from_store(runtime, store, rank, 3, {.connect_timeout = patience});
      EXPECT_THAT(gather(group, rank), ElementsAre(0, 1, 2));
    });
  }

  FolderStore new_store() { return FolderStore(folder / std::to_string(++stores_)); }

 private:
  int stores_ = 0;
};

TEST_F(Restarts, MeetAtOnceWhicheverRanksHadCome) {
  for (const std::vector<int>& came : {std::vector{0}, {1}, {0, 2}, {1, 2}}) {
    for (const int late_rank : {0, 1, 2}) {
      FolderStore store = new_store();
      // A rank that waits has written its sign and its card.
      kill_after(store, 2 * static_cast<int>(came.size()), came);
      expect_to_meet(store, late_rank);
    }
  }
}

TEST_F(Restarts, MeetAtOnceIfARankWasKilledWhileItWithdrew) {
  for (const int writes : {1, 2}) {
    FolderStore store = new_store();
    kill_after(store, 2, {1});
    kill_after(store, writes, {1});
    expect_to_meet(store, 1);
  }
}

TEST_F(Restarts, MeetAtOnceHoweverFarTheLastTwoTriesGot) {
  for (int writes = 1; writes <= 18; ++writes) {
    SCOPED_TRACE(writes);
    FolderStore store = new_store();
    kill_after(store, writes, {0, 1, 2});
    kill_after(store, 1 + (writes * 7 % 12), {0, 1, 2});
    expect_to_meet(store, writes % 3);
  }
}

}  // namespace
}  // namespace plait
