stats data using 'end' name 'ends' nooutput
x_scale = time_scale(ends_max)
x_label = 'time in one step (' . time_unit(ends_max) . ')'
x_most = ends_max * x_scale
load 'lanes.gp'
