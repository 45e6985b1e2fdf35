#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "apps/python/core/element.hpp"
#include "plait/buffer.hpp"

namespace plait::python {

/// Of one or more arrays in a CUDA card's memory.
struct OnCard {
  int number = 0;
  /// They are ready after what is on it now. It is torch's current stream, or else the default one.
  CudaStream stream;
  bool is_of_torch = false;
};

/// The memory of a Python array, which stays where it is while this lives. Make and
/// destroy it with the GIL; read it on any thread.
struct Array {
  struct ReleaseView {
    void operator()(Py_buffer* view) const;
  };

  /// One of these holds the memory.
  struct Owner {
    std::unique_ptr<Py_buffer, ReleaseView> view;
    nanobind::ndarray<nanobind::ro> tensor;
  };

  void* data = nullptr;
  Element element;
  std::vector<std::int64_t> shape;
  /// Empty for an array in C order, unless the use is `strided`.
  std::vector<std::int64_t> byte_strides;
  std::size_t count = 0;
  bool is_writable = true;
  std::optional<OnCard> card;
  Owner owner;

  [[nodiscard]] std::size_t element_bytes() const { return element.width * size_of(element.type); }
  /// After a use `_any_order`: `buffer` then needs the data of a packed copy.
  [[nodiscard]] bool needs_packing() const { return !byte_strides.empty(); }
  [[nodiscard]] Buffer buffer() const {
    return {data, count * element.width, element.type, element.foreign(),
            card ? DeviceId::cuda : DeviceId::cpu};
  }
};

/// `read` and `write` need C order, and the next two only on a card. With `strided` it may be in
/// any order anywhere, and `is_writable` says whether it may be written.
enum class Use : std::uint8_t { read, write, read_any_order, write_any_order, strided };

/// Borrows the memory of an object that has the buffer protocol or DLPack. It never copies: what
/// cannot be used in place is refused, in a message that calls the object `role`.
Array borrow_array(nanobind::handle object, Use use, const char* role);

}  // namespace plait::python
