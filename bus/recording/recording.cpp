#include "bus/recording/recording.hpp"

#include <capnp/schema-loader.h>
#include <capnp/serialize.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "bus/recording/marks.hpp"
#include "interfaces/collective/limits.hpp"
#include "interfaces/host/current_error.hpp"
#include "interfaces/schemas/recording.capnp.h"
#include "platform/os/file.hpp"
#include "platform/os/read_file.hpp"

namespace plait {
namespace {

constexpr std::array<std::string_view, 3> kind_names{"request", "reply", "event"};

[[noreturn]] void refuse_recording(const std::string& cause) {
  throw Error(ErrorKind::invalid_argument, cause);
}

void check_header(std::string_view bytes) {
  if (bytes.starts_with(recording_header)) return;
  if (bytes.starts_with(recording_header.substr(0, recording_header.size() - 2)))
    refuse_recording("it is of a later version than this Plait knows, or has been changed as text");
  refuse_recording("it is no recording; PLAIT_RECORD=FILE makes one");
}

/// Cap'n Proto checks a field only when it is read.
void read_every_field(capnp::DynamicStruct::Reader object) { static_cast<void>(kj::str(object)); }

Recording::Message decode_entry(file::Entry::Reader entry,
                                const std::shared_ptr<capnp::SchemaLoader>& types) {
  if (entry.getKind() >= kind_names.size()) refuse_recording("its kind is unknown");
  for (const auto node : entry.getNewTypes()) {
    // The loader of 0.9 recurses without end on a malformed name.
    read_every_field(node);
    types->load(node);
  }
  // The copy is checked as it is made, and has no limit on how often it is read.
  const Payload in_file(types, entry.getContent(), types->get(entry.getType()));
  Recording::Message message{.kind = static_cast<SentMessage::Kind>(entry.getKind()),
                             .number = entry.getNumber(),
                             .time = std::chrono::nanoseconds(entry.getTimeNs()),
                             .from = entry.getFrom(),
                             .to = entry.getTo(),
                             .payload = rewritten(in_file, std::identity()),
                             .objects = {}};
  read_every_field(content_of(message.payload));
  for (const auto object : entry.getObjects()) {
    if (object.isGraph()) {
      const auto bytes = object.getGraph().asChars();
      message.objects[object.getHandle()] = std::string(bytes.begin(), bytes.size());
    } else if (object.isGroup()) {
      const auto group = object.getGroup();
      if (group.getRank() < 0 || group.getRank() >= group.getSize() || group.getSize() > most_ranks)
        refuse_recording("a group's rank or size is out of range");
      message.objects[object.getHandle()] =
          Recording::GroupFacts{group.getName(), group.getRank(), group.getSize()};
    }
  }
  return message;
}

Recording parse(std::string_view bytes) {
  check_header(bytes);
  bytes.remove_prefix(recording_header.size());
  auto words = kj::heapArray<capnp::word>(bytes.size() / sizeof(capnp::word));
  std::ranges::copy(bytes.substr(0, words.asChars().size()), words.asChars().begin());
  const auto types = std::make_shared<capnp::SchemaLoader>();
  Recording recording{.messages = {}, .is_cut_short = bytes.size() % sizeof(capnp::word) != 0};
  for (kj::ArrayPtr<const capnp::word> rest = words; rest.size() > 0;) {
    const std::size_t size = capnp::expectedSizeInWordsFromPrefix(rest);
    if (size > rest.size()) {
      recording.is_cut_short = true;
      break;
    }
    try {
      capnp::FlatArrayMessageReader reader(rest, {.traversalLimitInWords = 16 * size});
      recording.messages.push_back(decode_entry(reader.getRoot<file::Entry>(), types));
    } catch (...) {
      refuse_recording(fmt::format("message {} is damaged: {}", recording.messages.size() + 1,
                                   current_error().what()));
    }
    rest = rest.slice(size, rest.size());
  }
  return recording;
}

}  // namespace

Recording Recording::load(const std::filesystem::path& path) {
  const std::string bytes = read_file(path, most_recording_bytes);
  return naming_file("read", path, [&] { return parse(bytes); });
}

std::string Recording::json() const {
  std::string text = fmt::format(R"({{"cut_short": {}, "messages": [)", is_cut_short);
  const auto actor = [](const std::string& name) { return name.empty() ? "host" : name; };
  for (const char* separator = "\n"; const Message& message : messages) {
    nlohmann::ordered_json line{
        {"number", message.number},
        {"time_us", std::chrono::duration<double, std::micro>(message.time).count()},
        {"kind", kind_names[static_cast<std::size_t>(message.kind)]},
        {"from", actor(message.from)}};
    if (message.kind != SentMessage::Kind::event) line["to"] = actor(message.to);
    line["type"] = message.payload.type_name();
    std::string head = line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    head.pop_back();
    const auto as_number = [](Handle handle) { return std::to_string(handle); };
    text += fmt::format(R"({}{},"content":{}}})", std::exchange(separator, ",\n"), head,
                        payload_json(message.payload, as_number));
  }
  return text + "\n]}\n";
}

}  // namespace plait
