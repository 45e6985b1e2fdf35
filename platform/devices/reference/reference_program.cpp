#include "platform/devices/reference/reference_program.hpp"

#include "interfaces/graph/layout.hpp"
#include "interfaces/graph/require.hpp"
#include "platform/devices/reference/interpreter.hpp"

namespace plait {

ReferenceProgram::ReferenceProgram(ir::Kernel kernel) : kernel_(std::move(kernel)) {
  for (const ir::Operation& operation : kernel_.body) {
    const bool has_narrow_sums =
        operation.multiplies() && size_of(kernel_.graph->type_of(operation.output())) < 4;
    ir::require(operation.kind != ir::Kind::atomic_rmw && !has_narrow_sums,
                "this {} cannot run as it is; it needs the pass {}", name_of(operation),
                has_narrow_sums ? "cube_attributes" : "atomic_lowering");
  }
}

void ReferenceProgram::run(const KernelLaunch& launch, const ReferenceMemory& memory) const {
  std::vector<SizeValue> sizes;
  for (const std::string& name : *kernel_.size_names)
    sizes.push_back({name, launch.sizes[sizes.size()]});
  std::vector<ReferenceMemory::Bytes> held;
  std::vector<ir::MarkedBytes> arguments;
  for (const ir::StorageId id : kernel_.arguments) {
    const ir::Storage& storage = kernel_.graph->storages[id];
    const std::size_t bytes =
        ir::volume_of(buffer_shape(storage)).at(sizes) * size_of(storage.type);
    const ReferenceMemory::Bytes& found =
        held.emplace_back(memory.resolve(launch.buffers[held.size()], bytes));
    ir::require(bytes == 0 || found.written != nullptr,
                "on the device \"reference\", a kernel got the host's memory for {}",
                describe_storage(*kernel_.graph, id));
    arguments.push_back({{found.data, found.size}, found.written});
  }
  interpret(kernel_, arguments, launch.sizes);
}

}  // namespace plait
