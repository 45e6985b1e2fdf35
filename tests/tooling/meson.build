test('count_results', python, args: files('count_results_test.py'))
