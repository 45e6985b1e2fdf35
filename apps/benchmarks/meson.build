executable('plait_contestant', 'plait_contestant.cpp', dependencies: [plait_dep, measure_dep])
executable('save_plot', 'save_plot.cpp', dependencies: platform_dep)
executable('scaling', 'scaling.cpp', dependencies: plait_dep)
executable('fault_times', 'fault_times.cpp', dependencies: plait_dep)

# race.py compiles this for each MPI that it finds. The target only tells the linter how.
mpich_dep = dependency('mpich', required: false, include_type: 'system')
if mpich_dep.found()
  static_library(
    'mpi_contestant',
    'mpi_contestant.cpp',
    dependencies: [mpich_dep.partial_dependency(compile_args: true), measure_dep],
    build_by_default: false,
  )
endif

executable('compile_times', 'compile_times.cpp', dependencies: plait_dep)

# -Donednn=PREFIX names an installation of oneDNN 3, such as conda-forge's.
onednn = get_option('onednn')
if onednn != ''
  executable(
    'beside_onednn',
    'beside_onednn.cpp',
    cpp_args: '-idirafter' + onednn / 'include',
    # It may need the newer libstdc++ that lies beside it.
    link_args: [onednn / 'lib/libdnnl.so', '-Wl,--allow-shlib-undefined'],
    build_rpath: onednn / 'lib',
    dependencies: [runtime_dep, dependency('openmp')],
  )
endif
