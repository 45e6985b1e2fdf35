#pragma once

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <memory>
#include <string>
#include <string_view>

namespace plait {

inline std::string bytes_of(capnp::MessageBuilder& message) {
  const auto words = capnp::messageToFlatArray(message);
  return {words.asChars().begin(), words.asChars().size()};
}

/// The bytes of a message whose root `fill` builds.
template <class Root, class Fill>
std::string serialize(Fill fill) {
  capnp::MallocMessageBuilder builder(64);
  fill(builder.initRoot<Root>());
  return bytes_of(builder);
}

template <class Reader>
std::string serialize_copy(Reader root) {
  capnp::MallocMessageBuilder builder(64);
  builder.setRoot(root);
  return bytes_of(builder);
}

/// A message read from bytes that may be anything. Reading a field of a bad one throws.
class Packet {
 public:
  explicit Packet(std::string_view bytes)
      : words_(kj::heapArray<capnp::word>(bytes.size() / sizeof(capnp::word))) {
    bytes.copy(words_.asChars().begin(), words_.asChars().size());
    // Enough to read everything many times over, but not for a small message to pose as a vast one.
    const capnp::ReaderOptions limits{.traversalLimitInWords = 1024 + (64 * words_.size())};
    reader_ = std::make_shared<capnp::FlatArrayMessageReader>(words_, limits);
  }

  template <class Root>
  [[nodiscard]] typename Root::Reader as() const {
    return reader_->getRoot<Root>();
  }

 private:
  kj::Array<capnp::word> words_;
  std::shared_ptr<capnp::FlatArrayMessageReader> reader_;
};

inline std::string_view text_of(capnp::Data::Reader data) {
  return {data.asChars().begin(), data.size()};
}

inline capnp::Data::Reader data_of(std::string_view text) {
  return {reinterpret_cast<const kj::byte*>(text.data()), text.size()};
}

}  // namespace plait
