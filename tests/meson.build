gtest_dep = dependency('gtest_main', include_type: 'system')
gmock_dep = dependency('gmock', include_type: 'system')
rapidcheck_dep = cpp.find_library('rapidcheck')
