// A plain torch tensor is asked for its memory directly. DLPack would take longer than a small
// kernel runs, and refuses a parameter even where no gradient is wanted.

#include "apps/python/core/kernel_arguments.hpp"

#include "apps/python/core/card.hpp"
#include "apps/python/core/errors.hpp"
#include "apps/python/core/graph_arguments.hpp"
#include "apps/python/core/imported_torch.hpp"

namespace nb = nanobind;

namespace plait::python {

KernelArguments::KernelArguments(const Kernel& kernel, nb::handle arrays) {
  const Torch* torch = Torch::find();
  views.reserve(kernel.parameters.size());
  for (const nb::handle object : arrays) {
    const auto title = [&, i = views.size()] {
      return kernel.name + " (" + kernel.line + "): \"" + kernel.parameters.at(i).name + '"';
    };
    ArrayView& view = views.emplace_back();
    if (torch != nullptr && torch->is_tensor(object)) {
      if (torch->wants_gradient(object))
        refuse_value(title() +
                     " requires a gradient, which a kernel's call does not give. Call it under "
                     "torch.no_grad(), or in a plait.torch.custom_op that has a backward");
      torch_tensors_.emplace_back(views.size() - 1, object);
      if (torch->view(object, view, card)) continue;
    }
    const std::string role = title();
    Array& array = borrowed_.emplace_back(borrow_array(object, Use::strided, role.c_str()));
    view = {ConstBuffer(array.data, array.count, type_of(array, role.c_str())), array.shape};
    if (!array.byte_strides.empty()) view.byte_strides = std::move(array.byte_strides);
    view.is_writable = array.is_writable;
    view.is_bool = array.element.kind == Element::Kind::boolean;
    view.device = array.buffer().device;
    join_card(card, array.card);
  }
}

void KernelArguments::note_writes(const std::vector<bool>& is_written) const {
  if (torch_tensors_.empty()) return;
  nb::list written;
  for (const auto& [index, tensor] : torch_tensors_) {
    if (is_written[index]) written.append(tensor);
  }
  Torch::find()->note_writes(written);
}

}  // namespace plait::python
