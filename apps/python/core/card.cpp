#include "apps/python/core/card.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <atomic>
#include <bit>

#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/imported_torch.hpp"
#include "apps/python/core/options.hpp"
#include "apps/python/core/runtime.hpp"

namespace nb = nanobind;
using namespace nb::literals;

namespace plait::python {
namespace {

/// Until then `synchronize` has nothing to wait for, and needs no driver.
constinit std::atomic<bool> has_launched = false;

nb::dlpack::dtype dlpack_type_of(DataType type) {
  using Code = nb::dlpack::dtype_code;
  const std::string_view name = traits_of(type).python_name;
  const Code code = type == DataType::bf16      ? Code::Bfloat
                    : name.starts_with("float") ? Code::Float
                    : name.starts_with("int")   ? Code::Int
                                                : Code::UInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

/// An object that has only DLPack's methods.
nb::object bare_array(const OnCard& card, const Port& port, const Shape& shape) {
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  std::size_t bytes = size_of(port.type);
  for (const std::size_t extent : extents) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw std::bad_alloc();
  }
  const Runtime& runtime = process_runtime();
  auto memory = std::make_unique<DeviceMemory>();
  without_gil([&] {
    *memory = runtime.allocate_on("cuda", bytes);
    if (!port.accumulates) return;
    const std::vector<std::uint8_t> zeros(bytes);
    runtime.copy(zeros, memory->buffer(DataType::uint8));
  });
  void* data = memory->data();
  const nb::capsule owner(memory.release(),
                          [](void* held) noexcept { delete static_cast<DeviceMemory*>(held); });
  return nb::cast(nb::ndarray<nb::array_api>(data, extents.size(), extents.data(), owner, nullptr,
                                             dlpack_type_of(port.type), nb::device::cuda::value,
                                             card.number));
}

/// The module whose `from_dlpack` makes arrays of this kind, if there is one.
nb::object library_of(nb::handle array) {
  if (nb::hasattr(array, "__array_namespace__")) return array.attr("__array_namespace__")();
  const nb::object package = nb::str(array.type().attr("__module__")).attr("partition")(".")[0];
  return nb::borrow(PyImport_GetModuleDict()).attr("get")(package);
}

CudaStream stream_of(nb::handle given) {
  if (given.is_none()) {
    const Torch* torch = Torch::find();
    return torch != nullptr ? torch->current_stream({}) : CudaStream();
  }
  const nb::object handle = nb::getattr(given, "cuda_stream", given);
  return {std::bit_cast<void*>(count_of(handle, "stream"))};
}

void synchronize(nb::handle given) {
  const CudaStream stream = stream_of(given);
  if (!has_launched) return;
  const Runtime& runtime = process_runtime();
  without_gil([&] { runtime.synchronize(stream); });
}

ConstBuffer byte_on_card(const void* address) {
  return {address, 1, DataType::uint8, ForeignType::none, DeviceId::cuda};
}

void use_card_of(std::uintptr_t address) {
  const Runtime& runtime = process_runtime();
  without_gil([&] { runtime.check(byte_on_card(std::bit_cast<void*>(address))); });
}

}  // namespace

void join_card(std::optional<OnCard>& all, const std::optional<OnCard>& one) {
  if (!all) {
    all = one;
  } else if (one) {
    all->is_of_torch = all->is_of_torch && one->is_of_torch;
  }
}

CompileOptions for_card(CompileOptions options) {
  options.device = "cuda";
  options.team = {};
  options.threads = std::min(options.threads == 0 ? 1 : options.threads, 1);
  return options;
}

void end_launch(const Runtime& runtime, const OnCard& card) {
  has_launched.store(true, std::memory_order_relaxed);
  if (!card.is_of_torch) runtime.synchronize(card.stream);
}

void await_card(const Runtime& runtime, const void* address, const OnCard& card) {
  runtime.check(byte_on_card(address));
  runtime.synchronize(card.stream);
}

void copy_from_card(const Runtime& runtime, const Array& array, Buffer to) {
  if (array.count == 0) return;
  await_card(runtime, array.data, *array.card);
  runtime.copy(array.buffer(), to);
}

nb::object array_beside(nb::handle model, const OnCard& card, const Port& port,
                        const Shape& shape) {
  if (const Torch* torch = Torch::find(); torch != nullptr && torch->is_tensor(model)) {
    return torch->module.attr(port.accumulates ? "zeros" : "empty")(
        tuple_of(shape), "dtype"_a = torch->module.attr(dtype_name(port.type).c_str()),
        "device"_a = model.attr("device"));
  }
  const nb::object bare = bare_array(card, port, shape);
  const nb::object convert = nb::getattr(library_of(model), "from_dlpack", nb::none());
  return convert.is_none() ? bare : convert(bare);
}

void bind_card(nb::module_& module) {
  module.def("synchronize", synchronize, "stream"_a = nb::none(),
             "Waits for the graphs and kernels on a CUDA stream, by default torch's current one, "
             "and raises the first fault, such as a bad index.");
  module.def("use_card_of", use_card_of, "address"_a);
}

}  // namespace plait::python
