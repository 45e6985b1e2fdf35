#pragma once

#include <capnp/any.h>
#include <capnp/message.h>
#include <capnp/schema.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "plait/error.hpp"

namespace plait {

/// The content of a message: one Cap'n Proto struct. It is immutable, and copies share it.
class Payload {
 public:
  using Type = capnp::Schema;

  Payload() = default;
  /// For a type that is known only at run time. `storage` keeps the root and the type alive.
  Payload(std::shared_ptr<const void> storage, capnp::AnyStruct::Reader root, Type type)
      : storage_(std::move(storage)), root_(root), type_(type) {}

  template <class Struct, class Fill>
  static Payload make(Fill fill) {
    // Unless it is told, a builder starts with 8 KiB.
    auto builder = std::make_shared<capnp::MallocMessageBuilder>(32);
    auto root = builder->initRoot<Struct>();
    fill(root);
    return Payload(std::move(builder), root.asReader(), capnp::Schema::from<Struct>());
  }

  template <class Struct>
  static Payload make() {
    return make<Struct>([](auto /*root*/) {});
  }

  static Payload failure(const Error& error);

  /// Throws the error that a failure holds, and does nothing for any other payload.
  void check() const;

  template <class Struct>
  [[nodiscard]] bool is() const {
    return type_id() == capnp::typeId<Struct>();
  }

  /// Valid while the payload lives. Throws if it is a failure, or anything but a `Struct`.
  template <class Struct>
  [[nodiscard]] typename Struct::Reader as() const {
    if (!is<Struct>()) refuse(capnp::Schema::from<Struct>());
    return root_.as<Struct>();
  }

  [[nodiscard]] std::uint64_t type_id() const;
  [[nodiscard]] std::string_view type_name() const;
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] capnp::AnyStruct::Reader root() const { return root_; }

 private:
  [[noreturn]] void refuse(Type wanted) const;

  std::shared_ptr<const void> storage_;
  capnp::AnyStruct::Reader root_;
  Type type_;
};

}  // namespace plait
