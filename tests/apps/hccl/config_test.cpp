// Configs, names and sub-communicators.

#include <set>
#include <span>

#include "tests/apps/hccl/fixture.hpp"

namespace plait::hccl_test {
namespace {

using Members = std::vector<std::uint32_t>;
using Edit = std::function<void(HcclCommConfig&)>;

HcclCommConfig config_with(const Edit& edit = [](HcclCommConfig& /*unchanged*/) {}) {
  HcclCommConfig config;
  HcclCommConfigInit(&config);
  edit(config);
  return config;
}

void put(std::span<char> field, std::string_view text) { text.copy(field.data(), field.size()); }

HcclResult join_alone(const HcclCommConfig& config) {
  HcclRootInfo info;
  EXPECT_OK(HcclGetRootInfo(&info));
  HcclComm comm = nullptr;
  const HcclResult result = HcclCommInitRootInfoConfig(1, &info, 0, &config, &comm);
  if (comm != nullptr) HcclCommDestroy(comm);
  return result;
}

std::string name_of(HcclComm comm) {
  std::array<char, COMM_NAME_MAX_LENGTH> name{};
  name.fill('x');
  EXPECT_OK(HcclGetCommName(comm, name.data()));
  return name.data();
}

HcclResult make_part(const Rank& rank, const Members& members, std::uint64_t id, HcclComm& part,
                     const HcclCommConfig& config = config_with()) {
  const auto index = std::ranges::find(members, rank.id) - members.begin();
  return HcclCreateSubCommConfig(&rank.comm, members.size(), members.data(), id, index, &config,
                                 &part);
}

TEST_F(Hccl, AFieldThatIsSetWinsOverItsVariables) {
  const std::vector<std::pair<const char*, Edit>> fields{
      {"PLAIT_BUFFSIZE", [](auto& config) { config.hcclBufferSize = 200; }},
      {"HCCL_DETERMINISTIC", [](auto& config) { config.hcclDeterministic = 0; }},
      {"HCCL_RDMA_TC", [](auto& config) { config.hcclRdmaTrafficClass = 132; }},
      {"HCCL_RDMA_SL", [](auto& config) { config.hcclRdmaServiceLevel = 0; }},
      {"PLAIT_EXEC_TIMEOUT", [](auto& config) { config.hcclExecTimeOut = 0; }},
      {"HCCL_ALGO", [](auto& config) { put(config.hcclAlgo, "level0:NA;level1:H-D_R"); }},
      {"HCCL_OP_RETRY_ENABLE", [](auto& config) { put(config.hcclRetryEnable, "L1:1, L2:1"); }}};
  for (const auto& [name, edit] : fields) {
    set(name, "bad");
    EXPECT_TRUE(gave(join_alone(config_with()), HCCL_E_PARA, name));
    EXPECT_OK(join_alone(config_with(edit)));
    unsetenv(name);
  }
  EXPECT_GT(HcclGetCommConfigCapability(), HCCL_COMM_CONFIG_RETRY);
}

TEST_F(Hccl, ABadFieldIsNamed) {
  const std::vector<std::pair<const char*, Edit>> mistakes{
      {"HcclCommConfigInit", [](auto& config) { config = {}; }},
      {"hcclBufferSize is 0", [](auto& config) { config.hcclBufferSize = 0; }},
      {"hcclDeterministic is 3", [](auto& config) { config.hcclDeterministic = 3; }},
      {"hcclRdmaTrafficClass is 6", [](auto& config) { config.hcclRdmaTrafficClass = 6; }},
      {"hcclRdmaServiceLevel is 8", [](auto& config) { config.hcclRdmaServiceLevel = 8; }},
      {"hcclExecTimeOut is -2", [](auto& config) { config.hcclExecTimeOut = -2; }},
      {"hcclCommName", [](auto& config) { put(config.hcclCommName, std::string(128, 'n')); }},
      {"hcclAlgo is", [](auto& config) { put(config.hcclAlgo, "level0:knot"); }},
      {"hcclRetryEnable is", [](auto& config) { put(config.hcclRetryEnable, "L3:1"); }},
      {"strict", [](auto& config) {
         config.hcclDeterministic = 2;
         put(config.hcclAlgo, "level0:ring");
       }}};
  for (const auto& [text, edit] : mistakes)
    EXPECT_TRUE(gave(join_alone(config_with(edit)), HCCL_E_PARA, text)) << text;
}

TEST_F(Hccl, AConfigsNameAndTimeoutReachTheCalls) {
  const HcclCommConfig config = config_with([](auto& edited) {
    put(edited.hcclCommName, "impatient");
    edited.hcclExecTimeOut = 1;
  });
  HcclRootInfo info;
  EXPECT_OK(HcclGetRootInfo(&info));
  on_threads([&](std::uint32_t id) {
    HcclComm comm = nullptr;
    EXPECT_OK(HcclCommInitRootInfoConfig(ranks, &info, id, &config, &comm));
    EXPECT_EQ(name_of(seat(id, comm).comm), "impatient");
  });
  EXPECT_OK(HcclBarrier(world[0].comm, world[0].stream));
  EXPECT_TRUE(gave(aclrtSynchronizeStream(world[0].stream), ACL_ERROR_FAILURE, "impatient"));
  EXPECT_TRUE(gave(async_error(world[0].comm), HCCL_E_TIMEOUT, "1 s"));
}

TEST_F(Hccl, OnlyItsMembersMakeASubCommunicatorInTheirOrder) {
  on_each_rank([](const Rank& rank) {
    // It stays unmatched while the ranks meet.
    const std::int32_t message = 42;
    if (rank.id == 2) rank.finish(HcclSend(&message, 1, int32, 0, rank.comm, rank.stream));
    std::uint64_t id = UINT64_MAX;
    for (const Members& members : {Members{2, 0}, {1}, {1, 2, 0}, {0, 1}}) {
      --id;
      if (std::ranges::count(members, rank.id) == 0) continue;
      HcclComm part = nullptr;
      EXPECT_OK(make_part(rank, members, id, part));
      EXPECT_EQ(name_of(part), name_of(rank.comm) + "_sub_" + std::to_string(id));
      Members gathered(members.size());
      rank.finish(HcclAllGather(&rank.id, gathered.data(), 1, int32, part, rank.stream));
      EXPECT_EQ(gathered, members);
      EXPECT_OK(HcclCommDestroy(part));
    }
    std::int32_t received = rank.id == 0 ? untouched : message;
    if (rank.id == 0) rank.finish(HcclRecv(&received, 1, int32, 2, rank.comm, rank.stream));
    EXPECT_EQ(received, message);
    rank.expect_working_all_reduce();
  });
}

TEST_F(Hccl, ABadSubCommunicatorLeavesItsParentWhole) {
  on_each_rank([](const Rank& rank) {
    const HcclCommConfig config = config_with();
    HcclComm part = rank.comm;
    EXPECT_OK(HcclCreateSubCommConfig(&rank.comm, 0, nullptr, 0xffffffff, 0, &config, &part));
    EXPECT_EQ(part, nullptr);
    EXPECT_EQ(HcclCreateSubCommConfig(&rank.comm, 1, nullptr, 1, 0, &config, &part), HCCL_E_PTR);
    const Members other{(rank.id + 1) % ranks};
    EXPECT_TRUE(gave(HcclCreateSubCommConfig(&rank.comm, 1, other.data(), 1, 0, &config, &part),
                     HCCL_E_PARA, "rank_ids[0] is"));
    EXPECT_TRUE(gave(make_part(rank, other, 1, part), HCCL_E_PARA, "own_index is 1"));
    EXPECT_TRUE(gave(make_part(rank, {rank.id, rank.id}, 1, part), HCCL_E_PARA, "twice"));
    EXPECT_TRUE(gave(make_part(rank, {rank.id, ranks}, 1, part), HCCL_E_PARA, "is 3"));
    const HcclCommConfig own =
        config_with([&](auto& edited) { edited.hcclBufferSize = 1 + rank.id; });
    EXPECT_TRUE(gave(make_part(rank, {0, 1, 2}, 1, part, own), HCCL_E_PARA, "BUFFSIZE=2"));
    if (rank.id != 2) {
      const Members members{rank.id, 1 - rank.id};
      EXPECT_TRUE(gave(make_part(rank, members, 1, part), HCCL_E_PARA, "different members"));
    }
    rank.expect_working_all_reduce();
  });
}

TEST_F(Hccl, AMemberThatDoesNotComeIsNamed) {
  join_all();
  set("HCCL_CONNECT_TIMEOUT", "0.2");
  HcclComm part = nullptr;
  EXPECT_TRUE(gave(make_part(world[0], {0, 2}, 1, part), HCCL_E_TIMEOUT, "rank 2"));
}

TEST_F(Hccl, CommunicatorsWithNoNameGetDifferentOnes) {
  std::set<std::string> names;
  for (int round = 0; round < 2; ++round) {
    HcclRootInfo info;
    EXPECT_OK(HcclGetRootInfo(&info));
    on_threads([&](std::uint32_t id) {
      EXPECT_OK(HcclCommInitRootInfo(ranks, &info, id, &world[id].comm));
    });
    for (const Rank& rank : world) {
      names.insert(name_of(rank.comm));
      EXPECT_OK(HcclCommDestroy(rank.comm));
    }
  }
  EXPECT_EQ(names.size(), 2);
}

}  // namespace
}  // namespace plait::hccl_test
