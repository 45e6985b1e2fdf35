project('gtest', 'cpp', version: '1.12.1', license: 'BSD-3-Clause')

headers = include_directories('googletest/include', 'googlemock/include', is_system: true)
settings = {
  'include_directories': [headers, include_directories('googletest', 'googlemock')],
  'dependencies': dependency('threads'),
  'override_options': ['warning_level=0'],
}
gtest = static_library('gtest', 'googletest/src/gtest-all.cc', kwargs: settings)
gtest_main = static_library('gtest_main', 'googletest/src/gtest_main.cc', kwargs: settings)
gmock = static_library('gmock', 'googlemock/src/gmock-all.cc', kwargs: settings)

gtest_dep = declare_dependency(
  include_directories: headers,
  link_with: gtest,
  dependencies: dependency('threads'),
)
gtest_main_dep = declare_dependency(link_with: gtest_main, dependencies: gtest_dep)
gmock_dep = declare_dependency(link_with: gmock, dependencies: gtest_dep)
