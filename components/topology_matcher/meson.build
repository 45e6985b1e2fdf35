topology_matcher_lib = static_library(
  'plait_topology_matcher',
  'topology_matcher.cpp',
  'whereabouts.cpp',
  dependencies: [bus_dep],
)
topology_matcher_dep = declare_dependency(link_with: topology_matcher_lib, dependencies: bus_dep)
