target_python = import('python').find_installation(pure: false)

nanobind = run_command(
  target_python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: true,
).stdout().strip()
nanobind_dep = declare_dependency(
  sources: nanobind / 'src/nb_combined.cpp',
  compile_args: [
    '-isystem' + nanobind / 'include',
    '-isystem' + nanobind / 'ext/robin_map/include',
    '-fno-strict-aliasing',
  ],
)

group_lib = static_library(
  'plait_python_group',
  'group.cpp',
  include_directories: project_root,
  dependencies: plait_dep.partial_dependency(includes: true),
)
binding_dep = declare_dependency(
  link_with: group_lib,
  include_directories: project_root,
  dependencies: [plait_dep, target_python.dependency(include_type: 'system')],
)

target_python.extension_module(
  '_core',
  'core/module.cpp',
  'core/runtime.cpp',
  dependencies: [binding_dep, nanobind_dep],
  subdir: 'plait',
  install: true,
)

torch = run_command(target_python, 'find_torch.py', check: true).stdout().strip().split('\n')
if torch.length() == 2
  target_python.extension_module(
    '_c10d',
    'c10d/backend.cpp',
    'c10d/callback_threads.cpp',
    'c10d/collectives.cpp',
    'c10d/errors.cpp',
    'c10d/module.cpp',
    'c10d/sparse.cpp',
    'c10d/staging.cpp',
    'c10d/work.cpp',
    cpp_args: [
      '-O2',
      '-isystem' + torch[1] / 'include',
      '-isystem' + torch[1] / 'include/torch/csrc/api/include',
    ],
    # Python has always imported torch by then, so its libraries need no search path.
    link_args: ['-L' + torch[1] / 'lib', '-lc10', '-ltorch_cpu', '-ltorch_python'],
    dependencies: binding_dep,
    subdir: 'plait/torch',
    install: true,
  )
endif

configure_file(
  input: 'plait/_build.py.in',
  output: '_build.py',
  configuration: {'torch_version': torch[0]},
  install_dir: target_python.get_install_dir() / 'plait',
)
install_subdir(
  'plait',
  install_dir: target_python.get_install_dir(),
  exclude_files: '_build.py.in',
  exclude_directories: ['__pycache__', 'torch/__pycache__'],
)
