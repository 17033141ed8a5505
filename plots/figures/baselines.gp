stats data using 'speedup_high' name 'high' nooutput
x_label = 'partitions × replicas × threads'
y_label = 'speedup over the baseline (×)'
bottom = 34 + 9 * names_splits
load 'frame.gp'
set xrange [0.45:bar_label_count + 0.55]
set yrange [0:1.14 * high_max]
eval set_ticks('y', even_ticks(0, 1.14 * high_max, 5))
unset xtics
do for [i = 1:bar_label_count] {
    set label bar_label[i] at first i, screen y_at(floor_y - 8) center
    set label bar_layout[i] at first i, screen y_at(floor_y - 17) center
    set label bar_splits[i] at first i, screen y_at(floor_y - 26) center
}
half = series_count > 1 ? 0.19 : 0.28
at(i) = column('position') + (series_count > 1 ? 0.42 * (i - 1.5) : 0)
bar(i) = of(i, 'speedup_high') - column('speedup_low')
top(i) = of(i, 'speedup')
foot(i) = bar(i) > 0 ? column('speedup_low') : NaN
above(i) = of(i, 'speedup_high') + 0.06 * high_max
plot for [i = 1:series_count] data using (at(i)):(0):(at(i) - half):(at(i) + half):(0):(top(i)) \
         with boxxyerror linecolor rgb colour[i] linewidth 0.8 * stroke dashtype dash_of(mark[i]) \
         fillstyle solid (mark[i] eq 'box' ? 1 : 0) border, \
     for [i = 1:series_count] data using (at(i)):(foot(i)):(0):(bar(i)):(0) \
         with vectors arrowstyle 1, \
     for [i = 1:series_count] data using (at(i)):(above(i)):(three_digits(column('speedup'))) \
         with labels
