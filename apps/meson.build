subdir('library')
subdir('cli')
subdir('examples')
subdir('benchmarks')
