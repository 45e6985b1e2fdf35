#pragma once

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "plait/store.hpp"
#include "platform/os/read_file.hpp"

namespace plait {

/// A file for each key, so that processes share it.
class FolderStore final : public Store {
 public:
  explicit FolderStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void set(const std::string& key, const std::string& value) override {
    const std::filesystem::path draft = folder_ / std::to_string(::gettid());
    std::filesystem::create_directories((folder_ / key).parent_path());
    std::ofstream(draft) << value;
    std::filesystem::rename(draft, folder_ / key);
    if (key.ends_with(fatal_key)) std::raise(SIGKILL);
  }

  std::optional<std::string> get(const std::string& key,
                                 std::chrono::milliseconds timeout) override {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    while (!exists(folder_ / key)) {
      if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return read_file(folder_ / key, 1 << 20);
  }

  std::string fatal_key = "none";

 private:
  std::filesystem::path folder_;
};

}  // namespace plait
