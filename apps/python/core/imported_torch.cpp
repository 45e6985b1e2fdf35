#include "apps/python/core/imported_torch.hpp"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>

namespace nb = nanobind;

namespace plait::python {

nb::object Torch::interned(const char* name) { return nb::steal(PyUnicode_InternFromString(name)); }

Torch::Torch(nb::handle torch)
    : module(nb::borrow(torch)),
      tensor_(torch.attr("Tensor")),
      parameter_(torch.attr("nn").attr("Parameter")),
      strided_(torch.attr("strided")),
      boolean_(torch.attr("bool")),
      is_grad_enabled_(torch.attr("is_grad_enabled")),
      increment_version_(torch.attr("autograd").attr("graph").attr("increment_version")),
      is_cuda_initialized_(torch.attr("cuda").attr("is_initialized")),
      raw_stream_(nb::getattr(torch.attr("_C"), "_cuda_getCurrentRawStream", nb::none())) {
  types_.emplace_back(boolean_, DataType::uint8);
  for (const TypeTraits& row : type_traits)
    types_.emplace_back(nb::getattr(torch, std::string(row.python_name).c_str(), nb::none()),
                        row.type);
}

const Torch* Torch::find() {
  static const Torch* found = nullptr;
  if (found != nullptr) return found;
  const nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (torch.is_valid() && nb::hasattr(torch, "autograd") && nb::hasattr(torch, "nn") &&
      nb::hasattr(torch, "cuda"))
    found = new Torch(torch);
  return found;
}

bool Torch::is_tensor(nb::handle object) const {
  return PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_.ptr())) != 0;
}

bool Torch::is_plain(nb::handle object) const {
  return (object.type().is(tensor_) || object.type().is(parameter_)) &&
         (object.attr(is_cpu_).is(Py_True) || object.attr(is_cuda_).is(Py_True)) &&
         object.attr(layout_).is(strided_) && !nb::cast<bool>(object.attr(is_neg_)());
}

bool Torch::wants_gradient(nb::handle tensor) const {
  return nb::cast<bool>(tensor.attr(requires_grad_)) && nb::cast<bool>(is_grad_enabled_());
}

nb::object Torch::capsule_of(nb::handle object) const {
  if (!is_plain(object) || nb::cast<bool>(object.attr(requires_grad_)) ||
      nb::cast<bool>(object.attr("is_conj")()))
    return {};
  return module.attr("to_dlpack")(object);
}

bool Torch::view(nb::handle tensor, ArrayView& into, std::optional<OnCard>& card) const {
  if (!is_plain(tensor)) return false;
  const nb::object own = tensor.attr(dtype_);
  const auto type =
      std::ranges::find_if(types_, [&](const auto& row) { return row.first.is(own); });
  if (type == types_.end()) return false;
  into.data = std::bit_cast<const void*>(nb::cast<std::uintptr_t>(tensor.attr(data_ptr_)()));
  into.type = type->second;
  into.shape = nb::cast<Shape>(tensor.attr(shape_));
  into.byte_strides = nb::cast<Shape>(tensor.attr(stride_)());
  for (std::int64_t& step : into.byte_strides)
    step *= static_cast<std::int64_t>(size_of(into.type));
  into.is_writable = true;
  into.is_bool = own.is(boolean_);
  if (!tensor.attr(is_cuda_).is(Py_True)) return true;
  into.device = DeviceId::cuda;
  if (card) return true;
  const int number = nb::cast<int>(tensor.attr(get_device_)());
  card = {number, current_stream(number), true};
  return true;
}

CudaStream Torch::current_stream(std::optional<int> card) const {
  if (!nb::cast<bool>(is_cuda_initialized_())) return {};
  const int number = card ? *card : nb::cast<int>(module.attr("cuda").attr("current_device")());
  return {std::bit_cast<void*>(nb::cast<std::uintptr_t>(raw_stream_(number)))};
}

}  // namespace plait::python
