test(
  'layout',
  executable(
    'layout_test',
    'layout_test.cpp',
    'matching_test.cpp',
    dependencies: [topology_matcher_dep, support_dep],
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 120,
)
