dispatcher_lib = static_library(
  'plait_dispatcher',
  'coded_link.cpp',
  'dispatcher.cpp',
  'executor.cpp',
  'graph/block_order.cpp',
  'graph/graph_executor.cpp',
  'graph/graph_trace.cpp',
  'graph/instruction.cpp',
  'graph/memory_map.cpp',
  'graph/task_runner.cpp',
  'graph/translation.cpp',
  'group_trace.cpp',
  'message_lane.cpp',
  'post_office.cpp',
  'program.cpp',
  dependencies: [bus_dep],
)
dispatcher_dep = declare_dependency(link_with: dispatcher_lib, dependencies: bus_dep)
