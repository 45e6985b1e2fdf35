# tests/cuda runs these too, on its device.
graph_suites_lib = static_library(
  'graph_suites',
  'collective_nodes_test.cpp',
  'compiled_graph_test.cpp',
  'kernel_form_test.cpp',
  'kernel_language_test.cpp',
  'named_sizes_test.cpp',
  'queued_runs_test.cpp',
  'random_graphs.cpp',
  'random_graphs_test.cpp',
  'runs.cpp',
  'spreading_test.cpp',
  '../system/allocation_count.cpp',
  dependencies: [runtime_dep, test_deps],
  override_options: quick_build,
)
graph_files = {'PLAIT_GRAPHS': meson.project_source_root() / 'tests/apps/graphs'}

test(
  'graphs',
  executable(
    'graphs_test',
    'host_devices.cpp',
    'many_threads_test.cpp',
    'size_test.cpp',
    'timeline_test.cpp',
    link_whole: graph_suites_lib,
    dependencies: [runtime_dep, test_deps],
    override_options: quick_build,
  ),
  # Sanitizers slow the interpreter down up to twentyfold.
  env: graph_files + (get_option('b_sanitize') == 'none' ? {} : {'PLAIT_TEST_SEEDS': '12'}),
  protocol: 'gtest',
  timeout: 300,
)
