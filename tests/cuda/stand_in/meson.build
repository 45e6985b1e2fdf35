# A sanitizer cannot follow the fibers, and programs without one load this too.
stand_in_lib = shared_library(
  'plait_stand_in',
  'blas.cpp',
  'block.cpp',
  'contexts.cpp',
  'engine.cpp',
  'fiber.cpp',
  'halves.cpp',
  'host_compiler.cpp',
  'matrix_units.cpp',
  'memory.cpp',
  'modules.cpp',
  'nvrtc.cpp',
  'real_nvrtc.cpp',
  'regions.cpp',
  'streams.cpp',
  cpp_args: [
    '-DPLAIT_COMPILER="@0@"'.format(cpp.cmd_array()[-1]),
    '-DPLAIT_OWN_HEADERS="@0@"'.format(meson.current_source_dir() / 'kernels'),
    '-fno-strict-aliasing',
  ],
  include_directories: project_root,
  dependencies: [fmt_dep, threads_dep, cpp.find_library('dl', required: false)],
  override_options: ['b_sanitize=none', 'optimization=2', 'unity=on', 'unity_size=100'],
)

# One library answers to all these names.
stand_in = []
foreach name : ['cuda.so.1', 'nvrtc.so.12', 'nvrtc.so.13', 'cublasLt.so.12', 'cublasLt.so.13']
  stand_in += custom_target(
    input: stand_in_lib,
    output: 'lib' + name,
    command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'],
    build_by_default: true,
  )
endforeach
alias_target('stand_in', stand_in)
stand_in_folder = meson.current_build_dir()
