collective_planner_lib = static_library(
  'plait_collective_planner',
  'algorithm_setting.cpp',
  'algorithms/mesh.cpp',
  'algorithms/ring.cpp',
  'collective_planner.cpp',
  'cost_model.cpp',
  'lowering.cpp',
  'planning.cpp',
  'recipe.cpp',
  'script.cpp',
  dependencies: [bus_dep],
)
collective_planner_dep = declare_dependency(link_with: collective_planner_lib, dependencies: bus_dep)
