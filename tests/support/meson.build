test_deps = [gtest_dep, gmock_dep]

process_lib = static_library('process', 'process.cpp', include_directories: project_root)
process_dep = declare_dependency(link_with: process_lib)

# Tests of logic need no speed, and compile in half the time like this.
quick_build = ['optimization=0']

kit_lib = static_library(
  'plait_kit',
  'faulty_network.cpp',
  'memory_network.cpp',
  'stepped_scheduler.cpp',
  dependencies: bus_dep,
)
kit_dep = declare_dependency(link_with: kit_lib, dependencies: [bus_dep, test_deps])
