first_program = executable('first_program', 'first_program.cpp', dependencies: plait_dep)
average_npy = executable('average_npy', 'average_npy.cpp', dependencies: [plait_dep, npy_dep])
keep_averaging = executable('keep_averaging', 'keep_averaging.cpp', dependencies: plait_dep)
executable('first_graph', 'first_graph.cpp', dependencies: plait_dep)
