transport_manager_lib = static_library(
  'plait_transport_manager',
  'budget.cpp',
  'acceptor.cpp',
  'connection.cpp',
  'control_channel.cpp',
  'directory.cpp',
  'endpoint.cpp',
  'link_drivers.cpp',
  'link_opener.cpp',
  'links/ring_link.cpp',
  'links/same_process.cpp',
  'links/shared_memory.cpp',
  'links/tcp.cpp',
  'store_server.cpp',
  'transport_manager.cpp',
  dependencies: [bus_dep],
)
transport_manager_dep = declare_dependency(link_with: transport_manager_lib, dependencies: bus_dep)
