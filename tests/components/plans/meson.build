test(
  'plans',
  executable(
    'plans_test',
    'algorithms_test.cpp',
    'all_to_all_test.cpp',
    'checker_test.cpp',
    'simulator_test.cpp',
    'sockets_test.cpp',
    dependencies: [collective_planner_dep, test_deps],
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 1200,
)
