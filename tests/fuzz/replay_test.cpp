// Runs each fuzz target on the files of corpus/: its seeds, and the inputs that once broke it.

#include <gtest/gtest.h>

#include <filesystem>

#include "platform/os/read_file.hpp"
#include "tests/fuzz/targets.hpp"

namespace plait::fuzz {
namespace {

void replay(const char* name, void (*target)(std::string_view)) {
  const std::filesystem::path folder = std::filesystem::path(PLAIT_CORPUS) / name;
  ASSERT_FALSE(std::filesystem::is_empty(folder));
  for (const auto& file : std::filesystem::directory_iterator(folder))
    EXPECT_NO_THROW(target(read_file(file.path(), 1U << 20U))) << file.path();
}

TEST(Corpus, BreaksNoHandshake) { replay("handshake", handshake); }
TEST(Corpus, BreaksNoLink) { replay("frames", frames); }
TEST(Corpus, BreaksNoGraphReader) { replay("graphs", graphs); }
TEST(Corpus, BreaksNoArrayReader) { replay("arrays", arrays); }
TEST(Corpus, BreaksNoLayoutParser) { replay("layouts", layouts); }
TEST(Corpus, BreaksNoSettingParser) { replay("settings", settings); }

}  // namespace
}  // namespace plait::fuzz
