#include "tests/cuda/cards.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "interfaces/collective/vocabulary.hpp"
#include "platform/os/variables.hpp"
#include "tests/support/process.hpp"

namespace plait::kit {
namespace {

using CallCounter = long long (*)(const char*);

CallCounter call_counter() {
  void* driver = ::dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return nullptr;
  return reinterpret_cast<CallCounter>(::dlsym(driver, "plait_stand_in_calls"));
}

}  // namespace

bool is_on_stand_in() { return call_counter() != nullptr; }
long long calls_of(const char* symbol) { return call_counter()(symbol); }

bool is_fresh_process() { return variable("PLAIT_TEST_STEP").has_value(); }

void in_fresh_process(std::vector<std::string> variables, const std::function<void()>& body,
                      int step) {
  if (is_fresh_process()) {
    if (variable("PLAIT_TEST_STEP") == std::to_string(step)) body();
    return;
  }
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  variables.insert(variables.end(), {fmt::format("PLAIT_TEST_STEP={}", step), "GTEST_SHARD_INDEX=0",
                                     "GTEST_TOTAL_SHARDS=1"});
  const ProcessResult result =
      Process({std::filesystem::read_symlink("/proc/self/exe"), "--gtest_brief=1",
               fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name())},
              {.variables = std::move(variables)})
          .finish();
  EXPECT_TRUE(result.exit_code == 0 && result.output.find("PASSED  ] 1 test") != std::string::npos)
      << "step " << step << " ends with " << result.exit_code << ":\n"
      << result.output << result.errors;
}

BuffersOnCard::BuffersOnCard(Buffers& host, const Runtime& runtime)
    : host_(host), runtime_(runtime) {
  const auto like = [&](ConstBuffer buffer) {
    return memory_.emplace_back(runtime.allocate_on("cuda", bytes_of(buffer))).buffer(buffer.type);
  };
  for (const ConstBuffer input : host.inputs) inputs.emplace_back(like(input));
  for (const Buffer output : host.outputs) outputs.push_back(like(output));
  upload();
}

void BuffersOnCard::upload() {
  for (std::size_t i = 0; i < inputs.size(); ++i)
    runtime_.copy(host_.inputs[i], memory_[i].buffer(inputs[i].type));
  host_.reset();
  for (std::size_t i = 0; i < outputs.size(); ++i) runtime_.copy(host_.outputs[i], outputs[i]);
}

Buffers& BuffersOnCard::download() {
  for (std::size_t i = 0; i < outputs.size(); ++i) runtime_.copy(outputs[i], host_.outputs[i]);
  return host_;
}

}  // namespace plait::kit
