test(
  'devices',
  executable(
    'devices_test',
    '../system/allocation_count.cpp',
    'calls_test.cpp',
    'conformance_test.cpp',
    'data_types_test.cpp',
    'reference_test.cpp',
    dependencies: [harness_dep, kit_dep],
    override_options: quick_build,
  ),
  env: {'PLAIT_EXAMPLES': import('fs').parent(example_plugins[0].full_path())},
  depends: example_plugins,
  protocol: 'gtest',
  timeout: 600,
)
