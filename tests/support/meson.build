test_deps = [gtest_dep, gmock_dep]

process_lib = static_library('process', 'process.cpp', include_directories: project_root)
process_dep = declare_dependency(link_with: process_lib)
