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
  ),
  env: {'PLAIT_CLI': plait_cli.full_path()},
  depends: plait_cli,
  protocol: 'gtest',
  timeout: 600,
)
