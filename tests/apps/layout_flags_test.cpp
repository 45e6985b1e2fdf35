#include "apps/cli/layout_flags.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "apps/cli/command_actors.hpp"
#include "apps/kit/expectations.hpp"
#include "interfaces/collective/limits.hpp"
#include "platform/os/read_file.hpp"

namespace plait::kit {
namespace {

struct LayoutFlags : testing::Test {
  auto read(const std::string& topology, const std::string& table) {
    return read_layout(host, topology, table);
  }

  CommandActors host;
};

TEST_F(LayoutFlags, AnInheritedTableOf65536RanksReadsBackRepeatedly) {
  const auto layout = read("4x2048x8", "");
  ASSERT_EQ(layout.at(3).at(2047).at(7), 65535);
  const InheritedRankTable table(layout);
  EXPECT_EQ(read("", table.path()), layout);
  EXPECT_TRUE(read_file(table.path(), most_rank_table_bytes).starts_with("{"));
}

TEST_F(LayoutFlags, ATableMayBeAPipe) {
  const auto layout = read("2x3", "");
  const std::string table = read_file(InheritedRankTable(layout).path(), most_rank_table_bytes);
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  ASSERT_EQ(write(Descriptor(ends[1]).get(), table.data(), table.size()), std::ssize(table));
  EXPECT_EQ(read("", fmt::format("/dev/fd/{}", reader.get())), layout);
}

TEST_F(LayoutFlags, AFileThatIsWrongIsNamed) {
  EXPECT_TRUE(
      fails([&] { read("", "/dev/null"); }, ErrorKind::invalid_argument, "/dev/null: line 1"));
  EXPECT_TRUE(fails([&] { read("", "/"); }, ErrorKind::system, R"(cannot read "/")"));
  EXPECT_TRUE(fails([&] { read("2", "/"); }, ErrorKind::invalid_argument, "not both"));
  EXPECT_TRUE(fails([] { read_file("/dev/zero", 10); }, ErrorKind::invalid_argument, "10 bytes"));
}

}  // namespace
}  // namespace plait::kit
