test(
  'platform',
  executable(
    'platform_test',
    'hardware_test.cpp',
    'move_kernel_test.cpp',
    dependencies: [platform_dep, test_deps],
  ),
  protocol: 'gtest',
  timeout: 120,
)
