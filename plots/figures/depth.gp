x_column = 'micro_batches'
x_label = 'pipeline depth (micro-batches)'
y_column = 'samples_per_s'
y_label = 'throughput (samples/s)'
x_log = 1
load 'curves.gp'
