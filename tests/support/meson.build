test_deps = [gtest_dep, gmock_dep]

process_lib = static_library('process', 'process.cpp', include_directories: project_root)
process_dep = declare_dependency(link_with: process_lib)

# Tests of logic need no speed, and compile in half the time like this.
quick_build = ['optimization=0']

faulty_network_lib = static_library('faulty_network', 'faulty_network.cpp', dependencies: bus_dep, override_options: light_build)
support_dep = declare_dependency(link_with: faulty_network_lib, dependencies: [kit_core_dep, test_deps])
