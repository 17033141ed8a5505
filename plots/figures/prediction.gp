x_column = 'predicted_step_s'
y_column = 'measured_step_s'
x_scale = y_scale = time_scale(most_s)
x_label = 'simulated step time (' . time_unit(most_s) . ')'
y_label = 'measured step time (' . time_unit(most_s) . ')'
x_log = y_log = 1
x_least = y_least = least_s * x_scale / 1.2
x_most = y_most = most_s * x_scale * 1.2
plot_height = lesser(0.72 * width, 230)
guides = "'+' using 1:($1 / 1.1):($1 / 0.9) \
    with filledcurves fillstyle solid noborder linecolor rgb colour[curves + 2], \
    x with lines linestyle curves + 1 linewidth 0.4 * stroke, "
load 'curves.gp'
