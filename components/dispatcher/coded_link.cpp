#include "components/dispatcher/coded_link.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "plait/error.hpp"

namespace plait {
namespace {

std::span<std::byte> written(std::span<std::byte> room, std::size_t bytes) {
  if (bytes <= room.size()) return room.first(bytes);
  throw Error(
      ErrorKind::internal,
      fmt::format("a codec says that it wrote {} bytes into room for {}", bytes, room.size()));
}

}  // namespace

class Coder::CodedLink final : public Link {
 public:
  CodedLink(Link& link, Coder& coder)
      : link_(link), coder_(coder), outgoing_(coder.spare_.size()), incoming_(outgoing_.size()) {}

  std::byte* reserve(std::size_t bytes) override {
    return link_.reserve(bytes) != nullptr ? outgoing_.data() : nullptr;
  }

  // A link may keep a small frame elsewhere than a large one, so the room must be of the true size.
  void commit(const Signature& signature, std::size_t bytes) override {
    const auto encoded = coder_.encode(std::span(outgoing_).first(bytes), coder_.spare_);
    std::byte* room = link_.reserve(encoded.size());
    if (room == nullptr) throw Error(ErrorKind::internal, "a link has taken back its room");
    std::ranges::copy(encoded, room);
    link_.commit(signature, encoded.size());
  }

  [[nodiscard]] bool sends_in_place(const std::byte* /*data*/, std::size_t /*bytes*/,
                                    bool /*may_lend*/) const override {
    return false;
  }
  std::uint64_t send_in_place(const Frame& /*frame*/) override { return 0; }
  bool returned(std::uint64_t /*ticket*/) override { return true; }

  bool peek(Frame& frame) override {
    if (!link_.peek(frame)) return false;
    if (frame.signature.number != coder_.call_.number || frame.signature.form != coder_.call_.form)
      return true;
    if (!decoded_bytes_)
      decoded_bytes_ = coder_.decode({frame.data, frame.bytes}, incoming_).size();
    frame.data = incoming_.data();
    frame.bytes = *decoded_bytes_;
    return true;
  }

  [[nodiscard]] bool release() override {
    decoded_bytes_.reset();
    return link_.release();
  }

  bool flush() override { return link_.flush(); }
  void request_wake() override { link_.request_wake(); }
  void close() override { link_.close(); }
  bool closed() override { return link_.closed(); }

 private:
  Link& link_;
  Coder& coder_;
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> incoming_;
  std::optional<std::size_t> decoded_bytes_;
};

Coder::Coder(std::shared_ptr<const Codec> codec, DataType type, std::size_t segment_bytes)
    : codec_(std::move(codec)), type_(type), spare_(segment_bytes) {}

Link& Coder::wrap(Link& link) {
  return *links_.emplace_back(std::make_unique<CodedLink>(link, *this));
}

void Coder::round(std::span<std::byte> values) { decode(encode(values, spare_), values); }

std::span<std::byte> Coder::encode(std::span<const std::byte> plain,
                                   std::span<std::byte> room) const {
  room = room.first(plain.size());
  return written(room, plain.empty() ? 0 : codec_->encode(type_, plain, room));
}

std::span<std::byte> Coder::decode(std::span<const std::byte> encoded,
                                   std::span<std::byte> room) const {
  return written(room, encoded.empty() ? 0 : codec_->decode(type_, encoded, room));
}

}  // namespace plait
