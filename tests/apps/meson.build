test(
  'apps',
  executable(
    'apps_test',
    'bench_test.cpp',
    'launch_test.cpp',
    'measure_test.cpp',
    'npy_test.cpp',
    'plan_test.cpp',
    'soak_test.cpp',
    dependencies: [interfaces_dep, measure_dep, npy_dep, json_dep, process_dep, test_deps],
    override_options: 'optimization=1',
  ),
  env: {'PLAIT_CLI': plait_cli.full_path()},
  depends: plait_cli,
  protocol: 'gtest',
  timeout: 600,
)

if only_threaded
  subdir_done()
endif

test(
  'graph_apps',
  executable(
    'graph_apps_test',
    'graph_commands_test.cpp',
    'graph_file_test.cpp',
    cpp_args: '-DPLAIT_GRAPHS="@0@"'.format(meson.current_source_dir() / 'graphs'),
    dependencies: [graph_values_dep, json_dep, process_dep, test_deps],
    override_options: quick_build,
  ),
  env: {'PLAIT_CLI': plait_cli.full_path()},
  depends: plait_cli,
  protocol: 'gtest',
  timeout: 600,
)
