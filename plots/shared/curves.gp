load 'frame.gp'
load 'axes.gp'
x_of(i) = x_scale * of(i, x_column)
y_of(i) = y_scale * of(i, y_column)
bar(i) = y_scale * (of(i, high_column) - column(low_column))
foot(i) = bar(i) > 0 ? y_scale * column(low_column) : NaN
joined(i) = line[i] eq '' ? NaN : y_of(i)

# Marks would merge on a long curve, so it has fewer.
stride = x_whole ? ceil((xs_max - xs_min + 1) * 9.0 / span) : 1
marked(i) = int(column(x_column) - xs_min) % stride ? NaN : y_of(i)

eval 'plot ' . guides . "\
    for [i = 1:curves] data using (x_of(i)):(joined(i)) with lines linestyle i, \
    for [i = 1:curves] data using (x_of(i)):(foot(i)):(0):(bar(i)):(rgb(colour[i])) \
        with vectors arrowstyle 1, \
    for [i = 1:curves] data using (x_of(i)):(marked(i)) with points pointtype point_of(i) \
        pointsize point_size(i) linecolor rgb colour[i] linewidth 0.7 * stroke"
