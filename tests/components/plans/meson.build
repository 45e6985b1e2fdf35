test(
  'plans',
  executable(
    'plans_test',
    'algorithms_test.cpp',
    'checker_test.cpp',
    'simulator_test.cpp',
    dependencies: [collective_planner_dep, test_deps],
  ),
  protocol: 'gtest',
  timeout: 1200,
)
