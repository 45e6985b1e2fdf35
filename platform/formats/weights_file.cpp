#include "platform/formats/weights_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <map>
#include <tuple>

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "platform/formats/file_checksum.hpp"
#include "platform/formats/graph_message.hpp"
#include "platform/os/file.hpp"
#include "platform/os/file_place.hpp"
#include "platform/os/memory.hpp"
#include "platform/os/system_error.hpp"

namespace plait {
namespace {

constexpr std::size_t least_weight_bytes = 1024;
constexpr std::size_t weight_alignment = 64;

std::size_t gap_after(std::size_t bytes) { return -bytes % weight_alignment; }

std::string safetensors_name_of(DataType type) {
  // In the order of `NumberKind`.
  constexpr std::array kinds{"I", "U", "F", "BF"};
  const TypeTraits& traits = type_traits[static_cast<std::size_t>(type)];
  return fmt::format("{}{}", kinds[static_cast<std::size_t>(traits.kind)], traits.bits);
}

Shape shape_in_file(const ir::Storage& storage) {
  Shape shape;
  for (const Size& extent : buffer_shape(storage)) shape.push_back(extent.value());
  return shape;
}

}  // namespace

std::filesystem::path weights_path_of(const std::filesystem::path& graph_file) {
  const auto beside = [](std::filesystem::path path) { return path += ".safetensors"; };
  // A model hub's cache has a link for each of the two. Otherwise a link stands for the pair.
  std::error_code unknown;
  if (exists(beside(graph_file), unknown) || !is_symlink(graph_file, unknown))
    return beside(graph_file);
  return beside(place_of(graph_file).path);
}

bool needs_weights_file(const ir::Graph& graph) {
  std::size_t bytes = 0;
  for (const ir::Storage& storage : graph.storages) {
    if (!storage.data) continue;
    if (storage.data->origin() == ir::ConstantBytes::Origin::weights_file) return true;
    bytes += storage.data->size();
  }
  return bytes > most_constant_bytes;
}

WeightsLayout::WeightsLayout(const ir::Graph& graph) : offsets_(graph.storages.size(), -1) {
  static constexpr std::array<std::byte, weight_alignment> zeros{};
  std::string json = R"({"__metadata__":{"format":"pt"})";
  std::size_t end = 0;
  const auto add = [&](std::string_view name, DataType type, const Shape& shape,
                       std::span<const std::byte> bytes) {
    json += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name,
                        safetensors_name_of(type), fmt::join(shape, ","), end, end + bytes.size());
    parts_.push_back(bytes);
    end += bytes.size();
  };

  std::map<std::tuple<DataType, Shape, std::string_view>, std::size_t> places;
  for (ir::StorageId id = 0; id < graph.storages.size(); ++id) {
    const ir::Storage& storage = graph.storages[id];
    if (storage.role != ir::Role::constant || storage.data->size() < least_weight_bytes) continue;
    const Shape shape = shape_in_file(storage);
    const std::string_view content(reinterpret_cast<const char*>(storage.data->data()),
                                   storage.data->size());
    const std::size_t gap = gap_after(end);
    const auto [place, is_new] = places.try_emplace({storage.type, shape, content}, end + gap);
    offsets_[id] = static_cast<std::int64_t>(place->second);
    if (!is_new) continue;
    // The format allows no holes.
    if (gap > 0)
      add(fmt::format("padding.{}", id), DataType::uint8, {static_cast<std::int64_t>(gap)},
          std::span(zeros).first(gap));
    add(fmt::format("constant.{}", id), storage.type, shape, *storage.data);
  }

  json += '}';
  json.append(gap_after(sizeof(std::uint64_t) + json.size()), ' ');
  const std::uint64_t length = json.size();
  header_.assign(reinterpret_cast<const char*>(&length), sizeof length).append(json);
}

std::int64_t WeightsLayout::offset_of(ir::StorageId id) const {
  return offsets_[id] < 0 ? 0 : std::ssize(header_) + offsets_[id];
}

WeightsSeal WeightsLayout::write_to(int file) const {
  // Linux keeps what is written in whole, aligned huge pages as such, which are quicker to map.
  constexpr std::size_t chunk_bytes = std::size_t{2} << 20U;
  std::vector<std::byte> chunk;
  WeightsSeal seal;
  Crc32 checksum;
  const auto flush = [&] {
    checksum.add(chunk);
    write_all(file, chunk);
    seal.bytes += std::ssize(chunk);
    chunk.clear();
  };
  const auto put = [&](std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const auto some = bytes.first(std::min(bytes.size(), chunk_bytes - chunk.size()));
      chunk.insert(chunk.end(), some.begin(), some.end());
      bytes = bytes.subspan(some.size());
      if (chunk.size() == chunk_bytes) flush();
    }
  };
  put(std::as_bytes(std::span(header_)));
  std::ranges::for_each(parts_, put);
  flush();
  seal.checksum = checksum.finish();
  return seal;
}

MappedWeights::MappedWeights(const std::filesystem::path& path, const WeightsSeal& seal)
    : bytes_(seal.bytes) {
  const std::string subject = fmt::format("its weights file \"{}\"", path.string());
  constexpr std::string_view remedy = "copy the two files together, or save the graph again";
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file && errno == ENOENT)
    throw Error(ErrorKind::system, fmt::format("{} is missing; {}", subject, remedy));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) throw_system_error("read " + subject);
  ir::require(S_ISREG(status.st_mode), "{} is no regular file; {}", subject, remedy);
  ir::require(
      status.st_size == bytes_, "{} is {}: it has {} bytes, but had {}; {}", subject,
      status.st_size < bytes_ ? "truncated, or another graph's" : "not the one that was saved",
      status.st_size, bytes_, remedy);
  ir::require(checksum_of_file(file.get()) == seal.checksum,
              "{} has changed, or is another graph's: its checksum differs; {}", subject, remedy);
  start_ = map_file(file.get(), bytes_, Access::read);
}

std::shared_ptr<const ir::ConstantBytes> MappedWeights::constant_at(
    std::int64_t offset, const ir::Storage& storage) const {
  ir::check_shape(storage.shape);
  ir::require(ir::is_constant(storage.shape) && (!storage.nz || storage.shape.size() >= 2),
              "a constant cannot have the shape {}", ir::describe(storage.shape));
  const std::int64_t bytes = bytes_of(storage).value();
  ir::require(offset > 0 && offset % weight_alignment == 0,
              "its weights_offset {} is no positive multiple of {}", offset, weight_alignment);
  ir::require(offset <= bytes_ - bytes, "its {} bytes at {} do not lie in the weights file of {}",
              bytes, offset, bytes_);
  return std::make_shared<const ir::ConstantBytes>(std::span(start_.get() + offset, bytes), start_,
                                                   ir::ConstantBytes::Origin::weights_file);
}

}  // namespace plait
