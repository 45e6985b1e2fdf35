test(
  'apps',
  executable(
    'apps_test',
    'bench_test.cpp',
    'launch_test.cpp',
    'measure_test.cpp',
    'npy_test.cpp',
    'pinning_test.cpp',
    'plan_test.cpp',
    'plan_svg_test.cpp',
    'progress_test.cpp',
    'soak_test.cpp',
    dependencies: [interfaces_dep, measure_dep, npy_dep, json_dep, process_dep, test_deps],
    override_options: quick_build,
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
  'cpu_shares',
  executable(
    'cpu_shares_test',
    'cpu_shares_test.cpp',
    files('../../apps/cli/launcher/cpu_shares.cpp'),
    dependencies: [platform_dep, hwloc_dep, test_deps],
    override_options: quick_build,
  ),
  protocol: 'gtest',
)

test(
  'layout_flags',
  executable(
    'layout_flags_test',
    'layout_flags_test.cpp',
    files('../../apps/cli/command_actors.cpp', '../../apps/cli/layout_flags.cpp'),
    dependencies: [kit_dep, test_deps],
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 120,
)

test(
  'graph_apps',
  executable(
    'graph_apps_test',
    'graph_commands_test.cpp',
    'graph_file_test.cpp',
    'prediction_test.cpp',
    'serve_encoder_test.cpp',
    cpp_args: '-DPLAIT_GRAPHS="@0@"'.format(meson.current_source_dir() / 'graphs'),
    dependencies: [graph_values_dep, json_dep, process_dep, test_deps],
    override_options: quick_build,
  ),
  env: {'PLAIT_CLI': plait_cli.full_path(), 'PLAIT_SERVE_ENCODER': serve_encoder.full_path()},
  depends: [plait_cli, serve_encoder],
  protocol: 'gtest',
  timeout: 600,
)

if not get_option('python')
  hccl_flags = [
    '-I' + meson.project_source_root() / 'apps/hccl/include',
    '-Wl,-rpath,' + import('fs').parent(hccl_lib.full_path()),
    '-L' + import('fs').parent(hccl_lib.full_path()),
    '-lplait-hccl',
    '-pthread',
    get_option('b_sanitize') == 'none' ? [] : '-fsanitize=' + get_option('b_sanitize'),
  ]
  test(
    'hccl',
    executable(
      'hccl_test',
      '../system/hosts.cpp',
      'hccl/calls_test.cpp',
      'hccl/config_test.cpp',
      'hccl/device_test.cpp',
      'hccl/errors_test.cpp',
      'hccl/life_cycle_test.cpp',
      'hccl/memory_test.cpp',
      'hccl/programs_test.cpp',
      'hccl/streams_test.cpp',
      include_directories: project_root,
      dependencies: [hccl_dep, process_dep, test_deps],
      override_options: quick_build,
    ),
    # The test builds the examples itself, with the compiler and these flags, one on each line.
    env: {
      'PLAIT_COMPILER': '\n'.join(cpp.cmd_array()),
      'PLAIT_EXAMPLES': meson.project_source_root() / 'apps/examples',
      'PLAIT_HCCL_FLAGS': '\n'.join(hccl_flags),
    },
    protocol: 'gtest',
    timeout: 600,
  )
endif
