stats data using 'end' name 'ends' nooutput
x_scale = ends_max < 2.0**30 ? 2.0**-20 : 2.0**-30
x_label = 'memory of one rank (' . (ends_max < 2.0**30 ? 'MiB' : 'GiB') . ')'
x_most = 1.02 * ends_max * x_scale
load 'lanes.gp'
