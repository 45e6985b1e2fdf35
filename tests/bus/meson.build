test(
  'bus',
  executable('bus_test', 'bus_test.cpp', dependencies: support_dep, override_options: quick_build),
  protocol: 'gtest',
  timeout: 120,
)
