bus_lib = static_library(
  'plait_bus',
  'bus.cpp',
  'cell.cpp',
  'handles.cpp',
  'mailbox.cpp',
  'payload.cpp',
  'registry.cpp',
  'responder.cpp',
  dependencies: [platform_dep, queue_dep],
)
bus_dep = declare_dependency(link_with: bus_lib, dependencies: platform_dep)
