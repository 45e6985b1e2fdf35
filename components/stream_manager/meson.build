stream_manager_lib = static_library(
  'plait_stream_manager',
  'stream_manager.cpp',
  'stream_queue.cpp',
  dependencies: [bus_dep],
  override_options: in_dozens,
)
stream_manager_dep = declare_dependency(link_with: stream_manager_lib, dependencies: bus_dep)
