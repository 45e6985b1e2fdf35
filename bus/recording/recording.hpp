#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bus/handles.hpp"
#include "bus/tap.hpp"

namespace plait {

inline constexpr std::string_view recording_header = "plait messages1\n";
inline constexpr std::size_t most_recording_bytes = std::size_t{2} << 30U;

/// A run's bus messages, in the order in which they were sent.
struct Recording {
  struct GroupFacts {
    std::string name;
    int rank = 0;
    int size = 0;
  };
  /// A graph is the bytes of its file.
  using Object = std::variant<std::string, GroupFacts>;

  struct Message {
    SentMessage::Kind kind;
    std::uint64_t number;
    std::chrono::nanoseconds time;
    std::string from;
    std::string to;
    Payload payload;
    /// What its handles stood for, as far as a recording can hold that.
    std::map<Handle, Object> objects;
  };

  /// Throws an error that names the file, unless it is a recording.
  static Recording load(const std::filesystem::path& path);

  /// One object. Each of its `messages` is on a line of its own.
  [[nodiscard]] std::string json() const;

  std::vector<Message> messages;
  /// The file ends within a message, as when its process was killed.
  bool is_cut_short = false;
};

}  // namespace plait
