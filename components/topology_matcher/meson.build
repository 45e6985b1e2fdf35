topology_matcher_lib = static_library(
  'plait_topology_matcher',
  'layout.cpp',
  'matching.cpp',
  'rank_list.cpp',
  'rank_table.cpp',
  'roster.cpp',
  'sockets.cpp',
  'topology_matcher.cpp',
  'whereabouts.cpp',
  dependencies: [bus_dep, json_dep],
  override_options: in_dozens + light_build,
)
topology_matcher_dep = declare_dependency(link_with: topology_matcher_lib, dependencies: bus_dep)
