# What a plugin may include, from the root. Any change to one of these is a new interface version.
extension_headers = [
  'bus/actor.hpp',
  'bus/devices.hpp',
  'bus/handles.hpp',
  'bus/host.hpp',
  'bus/payload.hpp',
  'bus/registry.hpp',
  'bus/responder.hpp',
  'bus/shelf.hpp',
  'interfaces/collective/algorithm.hpp',
  'interfaces/collective/call_log.hpp',
  'interfaces/collective/codec.hpp',
  'interfaces/collective/encoding.hpp',
  'interfaces/collective/executable.hpp',
  'interfaces/collective/foreign_types.hpp',
  'interfaces/collective/group.hpp',
  'interfaces/collective/link.hpp',
  'interfaces/collective/link_driver.hpp',
  'interfaces/collective/obstacles.hpp',
  'interfaces/collective/plan.hpp',
  'interfaces/collective/signature.hpp',
  'interfaces/collective/topology.hpp',
  'interfaces/collective/vocabulary.hpp',
  'interfaces/device/device.hpp',
  'interfaces/device/device_profile.hpp',
  'interfaces/device/move_kernel.hpp',
  'interfaces/graph/collective_node.hpp',
  'interfaces/graph/elementwise.hpp',
  'interfaces/graph/executable.hpp',
  'interfaces/graph/graph.hpp',
  'interfaces/graph/inference.hpp',
  'interfaces/graph/pass.hpp',
  'interfaces/graph/printing.hpp',
  'interfaces/graph/shape.hpp',
  'interfaces/graph/tiling.hpp',
  'interfaces/graph/tiling_encoding.hpp',
  'interfaces/graph/usage.hpp',
  'interfaces/host/actor_names.hpp',
  'interfaces/host/clock.hpp',
  'interfaces/host/current_error.hpp',
  'interfaces/host/descriptor.hpp',
  'interfaces/host/heap.hpp',
  'interfaces/host/log.hpp',
  'interfaces/host/network.hpp',
  'interfaces/host/resumable.hpp',
  'interfaces/host/scheduler.hpp',
  'interfaces/plait/buffer.hpp',
  'interfaces/plait/communicator.hpp',
  'interfaces/plait/data_type.hpp',
  'interfaces/plait/error.hpp',
  'interfaces/plait/export.hpp',
  'interfaces/plait/runtime.hpp',
  'interfaces/plait/shape.hpp',
  'interfaces/plait/store.hpp',
  'interfaces/plait/stream.hpp',
  'interfaces/plait/tuning.hpp',
  'interfaces/stream/call_order.hpp',
  'interfaces/stream/completion.hpp',
  'interfaces/stream/host.hpp',
  'interfaces/stream/work_stream.hpp',
]
extension_schemas = [
  'bus',
  'collective_planner',
  'dispatcher',
  'graph_optimizer',
  'stream_manager',
  'tiling_service',
  'topology_matcher',
  'transport_manager',
]
versioned_files = files('../apps/extension/plait/plugin.hpp')
foreach header : extension_headers
  versioned_files += files('..' / header)
endforeach
foreach name : extension_schemas
  versioned_files += files('../interfaces/schemas' / name + '.capnp')
endforeach

interface_version = custom_target(
  'interface_version',
  input: ['interface_version.py', versioned_files],
  output: 'interface_version.hpp',
  command: [python, '@INPUT0@', '@OUTPUT@', capnp_dep.version(), versioned_files],
  install: true,
  install_dir: extension_include_dir / 'bus',
)

# A plugin carries its own copy of this, so it needs no symbol of its host. None of it has globals.
bus_values_lib = static_library(
  'plait_bus_values',
  'devices.cpp',
  'handles.cpp',
  'payload.cpp',
  'registry.cpp',
  'responder.cpp',
  'shelf.cpp',
  dependencies: interfaces_dep,
  override_options: in_dozens,
)

bus_lib = static_library(
  'plait_bus',
  'bus.cpp',
  'cell.cpp',
  'mailbox.cpp',
  'plugins.cpp',
  'recording/marks.cpp',
  'recording/recorder.cpp',
  'recording/recording.cpp',
  'recording/recording_file.cpp',
  interface_version,
  link_with: bus_values_lib,
  dependencies: [platform_dep, json_dep, queue_dep, cpp.find_library('dl', required: false)],
  override_options: in_dozens,
)
bus_dep = declare_dependency(link_with: [bus_lib, bus_values_lib], dependencies: platform_dep)
