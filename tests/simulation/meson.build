test(
  'simulation',
  executable(
    'simulation_test',
    'rank.cpp',
    'scenario.cpp',
    'simulate.cpp',
    'simulation_test.cpp',
    dependencies: [runtime_dep, measure_dep, support_dep],
    override_options: quick_build,
  ),
  protocol: 'gtest',
  timeout: 300,
)
