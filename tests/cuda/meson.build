subdir('stand_in')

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
