public_headers = include_directories('.')
install_subdir('plait', install_dir: get_option('includedir'))

subdir('schemas')

interfaces_lib = static_library(
  'plait_interfaces',
  'collective/algorithm.cpp',
  'collective/encoding.cpp',
  'collective/foreign_types.cpp',
  'collective/group.cpp',
  'collective/link.cpp',
  'collective/plan.cpp',
  'collective/preparing.cpp',
  'collective/signature.cpp',
  'collective/topology.cpp',
  'collective/vocabulary.cpp',
  'graph/check.cpp',
  'graph/collectives.cpp',
  'graph/elementwise.cpp',
  'graph/graph.cpp',
  'graph/inference.cpp',
  'graph/layout.cpp',
  'graph/printing.cpp',
  'graph/shape.cpp',
  'graph/split.cpp',
  'graph/tiling_encoding.cpp',
  'graph/usage.cpp',
  'host/current_error.cpp',
  'host/scheduler.cpp',
  'host/text.cpp',
  schemas,
  include_directories: [project_root, public_headers],
  dependencies: [fmt_dep, capnp_dep],
  override_options: in_dozens,
)
# It works on one thread and on copies of the buffers, so TSan would only slow it down.
interpreter_lib = static_library(
  'plait_interpreter',
  'graph/interpreter.cpp',
  cpp_args: get_option('b_sanitize') == 'thread' ? ['-fno-sanitize=thread', '-O2'] : [],
  include_directories: [project_root, public_headers],
  dependencies: fmt_dep,
)
# Tools for any planner's plans.
analysis_lib = static_library(
  'plait_analysis',
  'collective/analysis/accesses.cpp',
  'collective/analysis/checker.cpp',
  'collective/analysis/contract.cpp',
  'collective/analysis/contributions.cpp',
  'collective/analysis/deadlock.cpp',
  'collective/analysis/job_graph.cpp',
  'collective/analysis/outline.cpp',
  'collective/analysis/script.cpp',
  'collective/analysis/simulator.cpp',
  link_with: interfaces_lib,
  include_directories: [project_root, public_headers],
  dependencies: fmt_dep,
  override_options: in_dozens,
)
interfaces_dep = declare_dependency(
  link_with: [analysis_lib, interfaces_lib, interpreter_lib],
  sources: schema_headers,
  include_directories: [project_root, public_headers],
  dependencies: [fmt_dep, capnp_dep, threads_dep],
)
