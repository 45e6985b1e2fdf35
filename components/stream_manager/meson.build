stream_manager_lib = static_library(
  'plait_stream_manager',
  'group_calls.cpp',
  'group_state.cpp',
  'operation.cpp',
  'operation_stream.cpp',
  'runs.cpp',
  'started_transfers.cpp',
  'stepped_call.cpp',
  'stream_manager.cpp',
  'stream_queue.cpp',
  'stream_trace.cpp',
  'watchdog.cpp',
  dependencies: [bus_dep],
  override_options: in_dozens,
)
stream_manager_dep = declare_dependency(link_with: stream_manager_lib, dependencies: bus_dep)
