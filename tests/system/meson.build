# Under a sanitizer it would take longer than the calls that it checks. It touches none of their buffers.
collective_model_lib = static_library(
  'collective_model',
  'collective_model.cpp',
  cpp_args: ['-fno-sanitize=all', '-O2'],
  dependencies: interfaces_dep,
)
harness_lib = static_library(
  'harness',
  'harness.cpp',
  dependencies: [runtime_dep, test_deps],
  override_options: quick_build,
)
harness_dep = declare_dependency(
  link_with: [harness_lib, collective_model_lib],
  dependencies: [runtime_dep, process_dep, test_deps],
)

test(
  'calls',
  executable(
    'calls_test',
    'allocation_count.cpp',
    'async_test.cpp',
    'collectives_test.cpp',
    'lifecycle_test.cpp',
    dependencies: harness_dep,
    override_options: light_build,
  ),
  protocol: 'gtest',
  timeout: 600,
)

system_test = executable(
  'system_test',
  'allocation_count.cpp',
  'clusters_test.cpp',
  'deaths_test.cpp',
  'encryption_test.cpp',
  'graph_mode_test.cpp',
  'hosts.cpp',
  'hygiene_test.cpp',
  'job_identity_test.cpp',
  'launchers_test.cpp',
  'own_sockets.cpp',
  'recovery_test.cpp',
  'resources_test.cpp',
  'restarts_test.cpp',
  'sandbox_test.cpp',
  'stalls_test.cpp',
  'topologies_test.cpp',
  'tuning_test.cpp',
  dependencies: [harness_dep, npy_dep],
  override_options: quick_build + 'unity_size=100',
)

test(
  'system',
  system_test,
  env: {
    'HOME': meson.current_build_dir(),
    'PLAIT_CLI': plait_cli.full_path(),
    'PLAIT_PROFILES': meson.current_source_dir() / 'profiles',
    'PLAIT_AVERAGE_NPY': average_npy.full_path(),
    'PLAIT_FIRST_PROGRAM': first_program.full_path(),
    'PLAIT_KEEP_AVERAGING': keep_averaging.full_path(),
    'PLAIT_TRAIN_MLP': train_mlp.full_path(),
  },
  depends: [plait_cli, average_npy, first_program, keep_averaging, train_mlp],
  protocol: 'gtest',
  timeout: 600,
)

test(
  'trace',
  executable(
    'trace_test',
    'hosts.cpp',
    'trace_test.cpp',
    dependencies: [harness_dep, json_dep],
    override_options: quick_build,
  ),
  env: {'PLAIT_CLI': plait_cli.full_path(), 'PLAIT_FIRST_PROGRAM': first_program.full_path()},
  depends: [plait_cli, first_program],
  protocol: 'gtest',
  timeout: 600,
)

test(
  'experts',
  executable(
    'experts_test',
    'allocation_count.cpp',
    'experts_test.cpp',
    dependencies: [harness_dep, highway_dep],
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 600,
)
