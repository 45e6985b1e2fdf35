system_test = executable(
  'system_test',
  'allocation_count.cpp',
  'async_test.cpp',
  'clusters_test.cpp',
  'collectives_test.cpp',
  'deaths_test.cpp',
  'harness.cpp',
  'hosts.cpp',
  'hygiene_test.cpp',
  'lifecycle_test.cpp',
  'own_sockets.cpp',
  'recovery_test.cpp',
  'resources_test.cpp',
  'stalls_test.cpp',
  'topologies_test.cpp',
  dependencies: [runtime_dep, npy_dep, process_dep, test_deps],
  override_options: 'optimization=1',
)

test(
  'system',
  system_test,
  env: {
    'PLAIT_CLI': plait_cli.full_path(),
    'PLAIT_AVERAGE_NPY': average_npy.full_path(),
    'PLAIT_FIRST_PROGRAM': first_program.full_path(),
    'PLAIT_KEEP_AVERAGING': keep_averaging.full_path(),
  },
  depends: [plait_cli, average_npy, first_program, keep_averaging],
  protocol: 'gtest',
  timeout: 600,
)
