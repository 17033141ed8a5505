y_column = 'speedup'
y_label = 'speedup over the baseline (×)'
x_log = y_log = x_ticks[x_ticks_count] > 16 * x_ticks[1]
y_base = 2
y_must_show = x_ticks[x_ticks_count] / base_x[1]
guides = 'for [i = 1:base_x_count] x / base_x[i] with lines linestyle series_count, '
load 'curves.gp'
