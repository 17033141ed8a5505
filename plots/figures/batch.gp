x_column = 'batch'
x_label = 'global batch (samples)'
y_column = 'samples_per_s'
y_label = 'throughput (samples/s)'
x_log = 1
load 'curves.gp'
