# Each of these links its own component and no other, which proves that they are independent.
component_tests = {
  'collective_planner': [collective_planner_dep, []],
  'dispatcher': [dispatcher_dep, ['post_office_test.cpp']],
  'stream_manager': [stream_manager_dep, []],
  'topology_matcher': [topology_matcher_dep, []],
  'transport_manager': [transport_manager_dep, ['link_conformance_test.cpp']],
}
foreach name, parts : component_tests
  test(
    name,
    executable(
      name + '_test',
      name + '_test.cpp',
      parts[1],
      dependencies: [parts[0], kit_dep],
      override_options: quick_build,
    ),
    protocol: 'gtest',
    timeout: 120,
  )
endforeach
subdir('layout')
subdir('plans')
