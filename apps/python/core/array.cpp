#include "apps/python/core/array.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>

#include "apps/python/core/errors.hpp"
#include "apps/python/core/gil.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/imported_torch.hpp"
#include "apps/python/core/packing.hpp"

namespace nb = nanobind;

namespace plait::python {
namespace {

constexpr const char* holds_objects = " holds references to objects, which no other rank can use";
constexpr const char* is_swapped =
    " is not in this machine's byte order; convert it with astype(dtype.newbyteorder('='))";
constexpr const char* has_gaps =
    " is not C-contiguous; pass numpy.ascontiguousarray() of it, and keep that if it gets a result";
constexpr const char* is_read_only = " is read-only, but the call writes to it";
constexpr const char* has_gaps_on_card =
    " is on a card, and not C-contiguous; pass a contiguous copy, and keep that if it gets a "
    "result";
constexpr const char* overlaps_itself =
    " has elements that may overlap each other, as after broadcast_to, but the call writes to it";

bool takes_any_order(Use use) { return use == Use::read_any_order || use == Use::write_any_order; }

/// NumPy's `dtype.kind` for a format of the `struct` module.
char code_of(std::string_view format) {
  if (format.size() != 1) return format == "Zf" || format == "Zd" ? 'c' : 'V';
  const auto is_in = [&](std::string_view letters) {
    return std::ranges::count(letters, format[0]) != 0;
  };
  if (is_in("efd")) return 'f';
  if (is_in("bhilqn")) return 'i';
  if (is_in("BHILQN")) return 'u';
  return format == "?" ? 'b' : 'V';
}

/// Field names stand between colons, and may have any letter.
bool mentions_objects(std::string_view format) {
  bool in_name = false;
  for (const char letter : format) {
    if (letter == ':') in_name = !in_name;
    if (letter == 'O' && !in_name) return true;
  }
  return false;
}

/// Unlike `str(dtype)`, it is the same for records of one layout, however they were declared.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the records are nested.
std::string label_of_dtype(nb::handle dtype) {
  if (const nb::object part = dtype.attr("subdtype"); !part.is_none())
    return label_of_dtype(part[0]) + text_of(part[1]);
  const nb::object names = dtype.attr("names");
  if (names.is_none()) {
    const std::string text = text_of(dtype);
    // Strings have their byte order in front, which is this machine's or none.
    return text.find_first_of("<|") == 0 ? text.substr(1) : text;
  }
  const nb::object fields = dtype.attr("fields");
  std::string label = "a record of " + text_of(dtype.attr("itemsize")) + " bytes (";
  for (const nb::handle name : names) {
    const nb::object field = fields[name];
    label += (label.back() == '(' ? "" : ", ") + std::string(nb::repr(name).c_str()) + ": " +
             label_of_dtype(field[0]) + " at " + text_of(field[1]);
  }
  return label + ')';
}

/// For the dtypes that a buffer's format cannot name, or names in several ways.
Element element_of_dtype(nb::handle dtype, std::size_t bytes, const char* role) {
  if (nb::cast<bool>(dtype.attr("hasobject"))) refuse_type(std::string(role) + holds_objects);
  if (!nb::cast<bool>(dtype.attr("isnative"))) refuse_value(std::string(role) + is_swapped);
  // The scalar type's name is much faster to get than the dtype's.
  if (const auto known = element_named(text_of(dtype.attr("type").attr("__name__")), bytes))
    return *known;
  return {Element::Kind::opaque, DataType::uint8, bytes, label_of_dtype(dtype)};
}

Element element_of_view(nb::handle object, const Py_buffer& view, const char* role) {
  const auto bytes = static_cast<std::size_t>(view.itemsize);
  std::string_view format = view.format != nullptr ? view.format : "";
  if (!format.empty() && std::ranges::count(std::string_view("@=<>!"), format[0]) != 0) {
    const std::string_view foreign = std::endian::native == std::endian::little ? ">!" : "<";
    if (bytes > 1 && format.find_first_of(foreign) == 0)
      refuse_value(std::string(role) + is_swapped);
    format.remove_prefix(1);
  }
  Element element = element_of(code_of(format), bytes);
  if (element.kind != Element::Kind::opaque) return element;
  const nb::object dtype = nb::getattr(object, "dtype", nb::none());
  if (nb::hasattr(dtype, "hasobject")) return element_of_dtype(dtype, bytes, role);
  if (format.empty()) refuse_type(std::string(role) + " does not say what its elements are");
  if (mentions_objects(format)) refuse_type(std::string(role) + holds_objects);
  element.label = format == "c" ? "S1" : "format \"" + std::string(format) + '"';
  return element;
}

/// Returns false, with Python's error set, if the object gives no buffer.
bool borrow_buffer(Array& array, nb::handle object, Use use, const char* role) {
  array.owner.view.reset(new Py_buffer{});
  Py_buffer& view = *array.owner.view;
  if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_RECORDS_RO) != 0) {
    // NumPy has no format for dates or bfloat16, but lends their memory without one.
    PyErr_Clear();
    if (PyObject_GetBuffer(object.ptr(), &view, PyBUF_STRIDES) != 0) return false;
  }
  array.element = element_of_view(object, view, role);
  if (use == Use::strided && view.strides != nullptr) {
    array.byte_strides.assign(view.strides, view.strides + view.ndim);
  } else if (PyBuffer_IsContiguous(&view, 'C') == 0) {
    if (!takes_any_order(use) || view.strides == nullptr)
      refuse_value(std::string(role) + has_gaps);
    array.byte_strides.assign(view.strides, view.strides + view.ndim);
  }
  array.is_writable = view.readonly == 0;
  array.data = view.buf;
  array.shape.assign(view.shape, view.shape + view.ndim);
  return true;
}

CudaStream stream_on(int card) {
  const Torch* torch = Torch::find();
  return torch != nullptr ? torch->current_stream(card) : CudaStream();
}

/// Asks the maker of an array on a card to have it ready on the call's stream.
nb::dict stream_keyword_for(nb::handle object) {
  nb::dict keyword;
  if (!nb::hasattr(object, "__dlpack_device__")) return keyword;
  const Shape device = integers_of(object.attr("__dlpack_device__")(), "an array's device");
  if (device.size() != 2 || device[0] != nb::device::cuda::value) return keyword;
  constexpr std::uintptr_t legacy_default = 1;
  const auto handle = std::bit_cast<std::uintptr_t>(stream_on(static_cast<int>(device[1])).handle);
  keyword["stream"] = handle == 0 ? legacy_default : handle;
  return keyword;
}

nb::object export_capsule(nb::handle object, const char* role) {
  try {
    if (const Torch* torch = Torch::find()) {
      if (nb::object direct = torch->capsule_of(object); direct.is_valid()) return direct;
    }
    const nb::object method = object.attr("__dlpack__");
    const nb::dict stream = stream_keyword_for(object);
    try {
      return method(nb::arg("max_version") = nb::make_tuple(1, 0), nb::arg("copy") = false,
                    **stream);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    return method(**stream);  // Before DLPack 1.0 it took no other keywords.
  } catch (const abi::__forced_unwind&) {
    park_thread();
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_value(std::string(role) + " does not lend its memory: " + text_of(error.value()));
  }
}

using DLTensor = nb::ndarray<nb::ro>;
using DLCode = nb::dlpack::dtype_code;

/// As NumPy, `ml_dtypes` and torch call it, where they do.
std::string label_of_tensor(nb::dlpack::dtype type) {
  constexpr std::array small_floats{"float8_e3m4",     "float8_e4m3",     "float8_e4m3b11fnuz",
                                    "float8_e4m3fn",   "float8_e4m3fnuz", "float8_e5m2",
                                    "float8_e5m2fnuz", "float8_e8m0fnu",  "float6_e2m3fn",
                                    "float6_e3m2fn",   "float4_e2m1fn"};
  const std::size_t small = type.code - static_cast<std::size_t>(DLCode::Float8_E3M4);
  const std::string name = small < small_floats.size()
                               ? small_floats.at(small)
                               : "DLPack type " + std::to_string(type.code) + " of " +
                                     std::to_string(type.bits) + " bits";
  return type.lanes == 1 ? name : name + "_x" + std::to_string(type.lanes);
}

Element element_of_tensor(nb::dlpack::dtype type, const char* role) {
  constexpr std::uint8_t opaque_handle = 3;  // nanobind has no name for it.
  const std::size_t bits = std::size_t{type.bits} * type.lanes;
  if (type.code == opaque_handle) refuse_type(std::string(role) + holds_objects);
  if (bits % 8 != 0) refuse_type(std::string(role) + " has elements that are not whole bytes");
  if (DLCode{type.code} == DLCode::Bfloat && bits == 16) return {.type = DataType::bf16};
  constexpr std::string_view codes = "iufVVcb";
  const bool is_known = type.lanes == 1 && type.code < codes.size();
  Element element = element_of(is_known ? codes[type.code] : 'V', bits / 8);
  if (element.kind != Element::Kind::opaque) return element;
  element.label = label_of_tensor(type);
  return element_named(element.label, bits / 8).value_or(element);
}

bool is_in_c_order(const DLTensor& tensor) {
  bool in_order = true;
  std::size_t count = 1;
  for (std::size_t axis = tensor.ndim(); axis-- > 0;) {
    in_order = in_order && (tensor.shape(axis) == 1 || std::cmp_equal(tensor.stride(axis), count));
    count *= tensor.shape(axis);
  }
  return in_order || count == 0;
}

/// The start of a versioned capsule, of which nanobind looks at neither the version nor this flag.
struct CapsuleHead {
  static constexpr std::uint64_t is_copied = 2;

  std::uint32_t major = nb::dlpack::major_version;
  std::uint32_t minor = 0;
  std::array<void*, 2> owner = {};
  std::uint64_t flags = 0;
};

CapsuleHead head_of(nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return {};
  return *static_cast<const CapsuleHead*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

void borrow_dlpack(Array& array, nb::handle object, Use use, const char* role) {
  // Torch exports such a tensor's memory without its sign.
  if (nb::hasattr(object, "is_neg") && nb::cast<bool>(object.attr("is_neg")()))
    refuse_value(std::string(role) + " is a negated view; call resolve_neg() on it");
  const nb::object capsule = export_capsule(object, role);
  DLTensor& tensor = array.owner.tensor;
  const CapsuleHead head = head_of(capsule);
  if (PyCapsule_CheckExact(capsule.ptr()) && head.major == nb::dlpack::major_version) {
    array.is_writable = (head.flags & CapsuleHead::is_copied) == 0;
    nb::ndarray<> writable;
    if (nb::try_cast(capsule, writable, false)) {
      tensor = DLTensor(writable);
    } else if (nb::try_cast(capsule, tensor, false)) {
      array.is_writable = false;
    }
  }
  if (!tensor.is_valid()) refuse_type(std::string(role) + " gave no capsule of DLPack 0 or 1");
  if (tensor.device_type() == nb::device::cuda::value) {
    const Torch* torch = Torch::find();
    array.card = {tensor.device_id(), stream_on(tensor.device_id()),
                  torch != nullptr && torch->is_tensor(object)};
  } else if (tensor.device_type() != nb::device::cpu::value &&
             tensor.device_type() != nb::device::cuda_host::value) {
    refuse_value(std::string(role) + " is not in the CPU's memory, nor in a CUDA card's own");
  }
  array.element = element_of_tensor(tensor.dtype(), role);
  const bool keeps_strides = use == Use::strided || !is_in_c_order(tensor);
  if (keeps_strides && use != Use::strided && (array.card || !takes_any_order(use)))
    refuse_value(std::string(role) + (array.card ? has_gaps_on_card : has_gaps));
  for (std::size_t axis = 0; keeps_strides && axis < tensor.ndim(); ++axis)
    array.byte_strides.push_back(tensor.stride(axis) *
                                 static_cast<std::int64_t>(tensor.itemsize()));
  array.data = static_cast<std::byte*>(tensor.data_handle()) + tensor.byte_offset();
  array.shape.assign(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
}

}  // namespace

void Array::ReleaseView::operator()(Py_buffer* view) const {
  PyBuffer_Release(view);
  delete view;
}

Array borrow_array(nb::handle object, Use use, const char* role) {
  Array array;
  if (PyObject_CheckBuffer(object.ptr()) == 0 || !borrow_buffer(array, object, use, role)) {
    const std::string cause =
        PyErr_Occurred() != nullptr ? ": " + text_of(nb::python_error().value()) : "";
    if (!nb::hasattr(object, "__dlpack__")) {
      const char* advice = takes_any_order(use) && std::string_view(role) == "array"
                               ? "; give an array, or use the call whose name ends in _object"
                               : "; give an array";
      refuse_type(std::string(role) + " is " + kind_of(object) +
                  ", which lends no memory by the buffer protocol or DLPack" + cause + advice);
    }
    borrow_dlpack(array, object, use, role);
  }
  if (use == Use::write || use == Use::write_any_order) {
    if (!array.is_writable) {
      const bool is_constant = array.owner.view && !nb::hasattr(object, "__setitem__");
      refuse_value(std::string(role) + is_read_only +
                   (is_constant ? "; give an array in place of " + kind_of(object) : ""));
    }
    if (array.needs_packing() && may_overlap_itself(array))
      refuse_value(std::string(role) + overlaps_itself);
  }
  array.count =
      std::reduce(array.shape.begin(), array.shape.end(), std::size_t{1}, std::multiplies<>());
  return array;
}

}  // namespace plait::python
