test(
  'system_services',
  executable(
    'system_services_test',
    'connecting_test.cpp',
    'file_test.cpp',
    'shared_heap_test.cpp',
    'shared_work_test.cpp',
    'system_services_test.cpp',
    dependencies: support_dep,
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 120,
)

if only_threaded
  subdir_done()
endif

test(
  'encryption',
  executable(
    'encryption_test',
    'encryption_test.cpp',
    dependencies: [platform_dep, openssl_dep, test_deps],
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 120,
)

test(
  'platform',
  executable(
    'platform_test',
    'hardware_test.cpp',
    'move_kernel_test.cpp',
    'port_choice_test.cpp',
    dependencies: [platform_dep, test_deps],
    override_options: light_build,
  ),
  protocol: 'gtest',
  timeout: 120,
)

test(
  'tile_kernels',
  executable(
    'tile_kernels_test',
    'plain_tiles_test.cpp',
    'tile_fold_test.cpp',
    'tile_map_test.cpp',
    'tile_matmul_test.cpp',
    'tile_packed_test.cpp',
    dependencies: [platform_dep, test_deps],
    override_options: light_build,
  ),
  protocol: 'gtest',
  timeout: 120,
)
