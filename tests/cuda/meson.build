subdir('stand_in')

test('cuda_declarations', python, args: [files('toolkit.py'), 'declarations', cpp.cmd_array()[-1]], timeout: 120)

cuda_test = executable(
  'cuda_test',
  'cards.cpp',
  'commands_test.cpp',
  'launches_test.cpp',
  'main.cpp',
  'products_test.cpp',
  'stand_in_test.cpp',
  'troubles_test.cpp',
  link_whole: graph_suites_lib,
  dependencies: [kit_dep, json_dep, npy_dep, process_dep, test_deps],
  override_options: quick_build,
)
test(
  'cuda',
  cuda_test,
  env: graph_files + {
    'LD_LIBRARY_PATH': stand_in_folder,
    'PLAIT_CLI': plait_cli.full_path(),
    'PLAIT_TEST_SEEDS': '1',
  },
  depends: [stand_in, plait_cli],
  protocol: 'gtest',
  timeout: 900,
)
# Only the products of tiles differ on that card. The rest gives the real NVRTC a sample.
test(
  'cuda_sm_80',
  cuda_test,
  args: '--gtest_filter=*Products.*:Conformance.*',
  env: {'LD_LIBRARY_PATH': stand_in_folder, 'PLAIT_STAND_IN_CAPABILITY': '80'},
  depends: stand_in,
  protocol: 'gtest',
  timeout: 300,
)

test(
  'cuda_collectives',
  executable(
    'cuda_collectives_test',
    'collectives_test.cpp',
    dependencies: harness_dep,
    override_options: quick_build,
  ),
  env: {'LD_LIBRARY_PATH': stand_in_folder},
  depends: stand_in,
  protocol: 'gtest',
  timeout: 600,
)

if not get_option('python')
  test(
    'cuda_hccl',
    executable(
      'cuda_hccl_test',
      '../apps/hccl/device_test.cpp',
      cpp_args: '-DPLAIT_TESTED_DEVICE="cuda"',
      include_directories: project_root,
      dependencies: [hccl_dep, process_dep, test_deps],
      override_options: quick_build,
    ),
    env: {'LD_LIBRARY_PATH': stand_in_folder},
    depends: stand_in,
    protocol: 'gtest',
  )
endif
