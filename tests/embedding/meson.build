# A host project, with Plait in subprojects/plait.
project('host', 'cpp', default_options: 'cpp_std=c++20')

executable('first_program', 'first_program.cpp', dependencies: dependency('plait', fallback: 'plait'))
