#include "platform/formats/graph_file.hpp"

#include <capnp/message.h>
#include <capnp/serialize.h>
#include <fmt/format.h>

#include <cstring>

#include "interfaces/graph/check.hpp"
#include "interfaces/host/text.hpp"
#include "platform/formats/file_checksum.hpp"
#include "platform/formats/graph_message.hpp"
#include "platform/formats/message_json.hpp"
#include "platform/os/draft.hpp"
#include "platform/os/file.hpp"
#include "platform/os/file_place.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

using ir::refuse;

/// As in PNG, the first byte is no text, and a transfer that rewrites line ends breaks the last.
constexpr std::string_view graph_magic = "\x89PLAIT\r\n";
constexpr std::size_t word_bytes = sizeof(capnp::word);

/// Pointers may name the same bytes many times, and lists may have elements of no size. Either
/// would let a small file fill the memory.
void check_size(file::Graph::Reader root, std::size_t words) {
  const std::size_t parts = std::size_t{root.getStorages().size()} + root.getTensors().size() +
                            root.getOperations().size() + root.getConditions().size();
  if (parts > words || root.totalSize().wordCount > words)
    refuse("it is damaged: it describes more than it holds");
}

ir::Graph parse_binary(std::string_view bytes, const Operators& operators,
                       const std::filesystem::path& weights_path) {
  std::vector<std::uint64_t> aligned(bytes.size() / word_bytes);
  if (aligned.empty()) refuse("it is truncated: nothing follows its magic number");
  std::memcpy(aligned.data(), bytes.data(), aligned.size() * word_bytes);
  const kj::ArrayPtr words(reinterpret_cast<const capnp::word*>(aligned.data()), aligned.size());
  const std::size_t expected = capnp::expectedSizeInWordsFromPrefix(words) * word_bytes;
  if (expected != bytes.size())
    refuse(fmt::format("it is {}: it has {} bytes, but its header says {}",
                       expected > bytes.size() ? "truncated" : "damaged",
                       graph_magic.size() + bytes.size(), graph_magic.size() + expected));
  // Measuring and decoding read each word a few times.
  capnp::FlatArrayMessageReader message(words, {.traversalLimitInWords = 8 * words.size()});
  const auto root = message.getRoot<file::Graph>();
  check_graph_file_version(root.getVersion());
  check_size(root, words.size());
  return decode(root, operators, weights_path);
}

ir::Graph parse_json(std::string_view text, const Operators& operators,
                     const std::filesystem::path& weights_path) {
  const JsonDocument document(text);
  // A newer version explains an unknown key, so it comes first.
  check_graph_file_version(document.root().at("version").integer(1, UINT32_MAX));
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<file::Graph>();
  message_from_json(document.root(), root);
  return decode(root.asReader(), operators, weights_path);
}

ir::Graph parse_unchecked(std::string_view bytes, const Operators& operators,
                          const std::filesystem::path& weights_path) {
  if (bytes.empty()) refuse("it is empty");
  try {
    if (bytes.starts_with(graph_magic))
      return parse_binary(bytes.substr(graph_magic.size()), operators, weights_path);
    if (bytes.starts_with(graph_magic.substr(0, 2)) || graph_magic.starts_with(bytes))
      refuse("its magic number is truncated or wrong");
    return parse_json(bytes, operators, weights_path);
  } catch (const kj::Exception& error) {
    const std::string_view cause = error.getDescription().cStr();
    // Cap'n Proto's sentence, without the condition in its source.
    const std::size_t mark = cause.rfind("; ");
    refuse(fmt::format("it is damaged: {}",
                       mark == std::string_view::npos ? cause : cause.substr(mark + 2)));
  }
}

std::string format_message(capnp::MessageBuilder& message, GraphFormat format) {
  std::string bytes(graph_magic);
  if (format == GraphFormat::json) {
    bytes = message_to_json(message.getRoot<file::Graph>().asReader());
  } else {
    const kj::Array<capnp::word> words = capnp::messageToFlatArray(message);
    bytes.append(words.asChars().begin(), words.asChars().size());
  }
  if (bytes.size() > most_graph_file_bytes)
    refuse(fmt::format("it has {} bytes; the limit is {}", bytes.size(), most_graph_file_bytes));
  return bytes;
}

/// Where a draft of this file goes.
std::filesystem::path regular_place_of(const std::filesystem::path& path) {
  const FilePlace place = place_of(path);
  if (place.descriptor || (exists(path) && !is_regular_file(path)))
    refuse(fmt::format("a graph with a weights file goes to regular files, but \"{}\" is none",
                       path.string()));
  return place.path;
}

}  // namespace

std::string format_graph(const ir::Graph& graph, GraphFormat format) {
  capnp::MallocMessageBuilder message;
  encode(graph, nullptr, message.initRoot<file::Graph>());
  return format_message(message, format);
}

void save_with_weights(const ir::Graph& graph, GraphFormat format,
                       const std::filesystem::path& path) {
  const WeightsLayout layout(graph);
  capnp::MallocMessageBuilder message;
  auto root = message.initRoot<file::Graph>();
  encode(graph, &layout, root);

  Draft graph_draft(regular_place_of(path));
  Draft weights_draft(regular_place_of(weights_path_of(path)));
  const WeightsSeal seal = layout.write_to(weights_draft.descriptor());
  auto weights = root.initWeights();
  weights.setBytes(seal.bytes);
  weights.setCrc32(seal.checksum);
  const std::string bytes = format_message(message, format);
  write_all(graph_draft.descriptor(), std::as_bytes(std::span(bytes)));
  check_errno(::fsync(graph_draft.descriptor()) == 0 && ::fsync(weights_draft.descriptor()) == 0);
  {
    // Ctrl-C must not come between the two.
    const SignalsBlocked signals;
    weights_draft.commit();
    graph_draft.commit();
  }
  note_checksum_of_file(weights_draft.descriptor(), seal.checksum);
}

ir::Graph parse_graph(std::string_view bytes, const Operators& operators,
                      const std::filesystem::path& weights_path) {
  ir::Graph graph = parse_unchecked(bytes, operators, weights_path);
  if (graph.ports(ir::Role::output).empty()) {
    check(graph);
  } else {
    check_complete(graph);
  }
  make_kernels_of_blocks(graph);
  return graph;
}

}  // namespace plait
