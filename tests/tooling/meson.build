test('count_results', python, args: files('count_results_test.py'))
test('gpu_runner', python, args: files('../gpu/run_test.py'))
test('figures', python, args: files('figures_test.py'))
