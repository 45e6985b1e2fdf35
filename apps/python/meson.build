package_dir = target_python.get_install_dir() / 'plait'

nanobind = run_command(
  target_python, '-c', 'import nanobind; print(nanobind.__path__[0])', check: false,
).stdout().strip()
if nanobind == ''
  error('nanobind is missing. Run:\n  @0@ -m pip install nanobind'.format(target_python.full_path()))
endif
nanobind_dep = declare_dependency(
  compile_args: [
    '-isystem' + nanobind / 'include',
    '-isystem' + nanobind / 'ext/robin_map/include',
    '-fno-strict-aliasing',
  ],
)
nanobind_lib = static_library(
  'nanobind',
  nanobind / 'src/nb_combined.cpp',
  cpp_args: '-DNDEBUG',
  dependencies: [nanobind_dep, target_python.dependency(include_type: 'system')],
  override_options: 'unity=off',
)

# The package has its own copies of the library and the command.
copies = {}
foreach name, original : {'libplait.so.0': plait_lib, 'plait-command': plait_cli}
  copies += {
    name: custom_target(
      input: original,
      output: name,
      command: ['cp', '@INPUT@', '@OUTPUT@'],
      install: true,
      install_dir: package_dir,
      install_tag: 'python-runtime',
    ),
  }
endforeach
own_library = copies['libplait.so.0']
package_targets = [own_library, copies['plait-command']]

group_lib = static_library(
  'plait_python_group',
  'group.cpp',
  include_directories: project_root,
  dependencies: [
    plait_dep.partial_dependency(includes: true),
    target_python.dependency(include_type: 'system'),
  ],
)
binding_dep = declare_dependency(
  link_with: group_lib,
  include_directories: project_root,
  compile_args: '-DNDEBUG',
  # A DT_RUNPATH would hide the search path of conda's Python. We would then load the system's
  # libstdc++, which is too old for a torch imported later. So this is a DT_RPATH, and is set by
  # hand, since meson-python turns those that Meson sets into the other kind.
  link_args: [own_library.full_path(), '-Wl,--disable-new-dtags,-rpath,$ORIGIN:$ORIGIN/..'],
  dependencies: [
    plait_dep.partial_dependency(includes: true),
    target_python.dependency(include_type: 'system'),
    threads_dep,
  ],
)

package_targets += target_python.extension_module(
  '_core',
  'core/array.cpp',
  'core/card.cpp',
  'core/choosing.cpp',
  'core/collectives.cpp',
  'core/communicator.cpp',
  'core/compiled_kernel.cpp',
  'core/element.cpp',
  'core/errors.cpp',
  'core/event.cpp',
  'core/experts.cpp',
  'core/graph.cpp',
  'core/graph_arguments.cpp',
  'core/graph_call.cpp',
  'core/graph_collectives.cpp',
  'core/graph_groups.cpp',
  'core/imported_torch.cpp',
  'core/indexing.cpp',
  'core/kernel_arguments.cpp',
  'core/mistakes.cpp',
  'core/module.cpp',
  'core/numbers.cpp',
  'core/objects.cpp',
  'core/openmp_team.cpp',
  'core/operators.cpp',
  'core/options.cpp',
  'core/packing.cpp',
  'core/recording.cpp',
  'core/runtime.cpp',
  'core/size.cpp',
  'core/store.cpp',
  'core/tensor.cpp',
  'core/timeline.cpp',
  'core/transfers.cpp',
  dependencies: [binding_dep, nanobind_dep],
  link_with: nanobind_lib,
  link_depends: own_library,
  subdir: 'plait',
  install_tag: 'python-runtime',
  install: true,
)

torch = run_command(target_python, 'find_torch.py', check: true).stdout().strip().split('\n')
if torch.length() == 2
  package_targets += target_python.extension_module(
    '_c10d',
    'c10d/backend.cpp',
    'c10d/call_point.cpp',
    'c10d/callback_threads.cpp',
    'c10d/collectives.cpp',
    'c10d/copies.cpp',
    'c10d/errors.cpp',
    'c10d/masks.cpp',
    'c10d/module.cpp',
    'c10d/monitored_barrier.cpp',
    'c10d/negated_views.cpp',
    'c10d/reduction.cpp',
    'c10d/sparse.cpp',
    'c10d/staging.cpp',
    'c10d/tuning.cpp',
    'c10d/work.cpp',
    # torch's headers take far longer than any of these files.
    override_options: ['unity=on', 'unity_size=100'],
    cpp_args: [
      '-O2',
      '-ftree-vectorize',
      '-isystem' + torch[1] / 'include',
      '-isystem' + torch[1] / 'include/torch/csrc/api/include',
    ],
    # Python has always imported torch by then, so its libraries need no search path.
    link_args: ['-L' + torch[1] / 'lib', '-lc10', '-ltorch_cpu', '-ltorch_python'],
    dependencies: binding_dep,
    link_depends: own_library,
    subdir: 'plait/torch',
    install_tag: 'python-runtime',
    install: true,
  )
endif
alias_target('python-package', package_targets)

configure_file(
  input: 'plait/_build.py.in',
  output: '_build.py',
  configuration: {'torch_version': torch[0]},
  install_dir: package_dir,
  install_tag: 'python-runtime',
)
install_subdir(
  'plait',
  install_dir: target_python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: '_build.py.in',
  exclude_directories: [
    '__pycache__',
    '_kernel/__pycache__',
    'torch/__pycache__',
    'torch/_compile/__pycache__',
    'torch/_compile/operators/__pycache__',
  ],
)
