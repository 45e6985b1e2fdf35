subdir('library')
subdir('npy')
subdir('cli')
if get_option('python')
  subdir('python')
endif
subdir('examples')
subdir('benchmarks')
