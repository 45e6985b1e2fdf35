# What needs no component, so that a component's test links that one alone.
kit_core_lib = static_library(
  'plait_kit_core',
  'conformance/link_suite.cpp',
  'memory_network.cpp',
  'node.cpp',
  'stepped_scheduler.cpp',
  dependencies: bus_dep,
  override_options: light_build,
)
kit_core_dep = declare_dependency(link_with: kit_core_lib, dependencies: bus_dep)

kit_lib = static_library(
  'plait_kit',
  'conformance/actor_suite.cpp',
  'conformance/algorithm_suite.cpp',
  'conformance/conformance.cpp',
  'conformance/device_suite.cpp',
  'conformance/graph_suite.cpp',
  'conformance/jobs.cpp',
  'conformance/kernel_suite.cpp',
  'conformance/port_values.cpp',
  'replay.cpp',
  dependencies: [kit_core_dep, runtime_dep, json_dep],
  override_options: light_build,
)
kit_dep = declare_dependency(
  link_with: kit_lib,
  sources: interface_version,
  include_directories: include_directories('../extension'),
  dependencies: [kit_core_dep, runtime_dep],
)
