executable('plait_contestant', 'plait_contestant.cpp', dependencies: [plait_dep, measure_dep])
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
