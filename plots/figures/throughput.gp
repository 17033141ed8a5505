y_column = 'samples_per_s'
y_label = 'throughput (samples/s)'
x_log = y_log = x_ticks[x_ticks_count] > 16 * x_ticks[1]
load 'curves.gp'
