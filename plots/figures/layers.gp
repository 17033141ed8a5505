y_scale = time_scale(most_s)
y_most = 1.06 * greater(most_s, 1e-9) * y_scale
x_label = layer_count ? '' : 'unit, in the order of execution'
y_label = 'time (' . time_unit(most_s) . ')'
do for [i = 1:layer_count] { bottom = greater(bottom, 6 + 3.9 * strlen(layer[i])) }
headroom = chunk_start_count > 1 ? 9 : 0
load 'frame.gp'
set xrange [-0.5:units - 0.5]
set yrange [0:y_most]
eval set_ticks('y', even_ticks(0, y_most, 5))
eval set_ticks('x', layer_count ? ", '' 0" : whole_ticks(0, units - 1, (width - left) / 35))
set xtics scale (layer_count ? 0 : tick_scale)
do for [i = 1:layer_count] {
    set label layer[i] at first i - 1, screen y_at(floor_y - 3) right rotate by 90 font font_of(6.5)
}

# The cuts, and above each chunk its partition, wherever there is room for the number.
unit_width = (width - left - right) / units
taken = 0
do for [i = 1:(chunk_start_count > 1 ? chunk_start_count : 0)] {
    cut = chunk_start[i] - 0.5
    middle = (chunk_start[i] + chunk_units[i] / 2.0) * unit_width
    words = sprintf(chunk_units[i] * unit_width > 42 ? 'partition %d' : '%d', chunk_partition[i])
    if (i > 1) {
        set arrow from first cut, graph 0 to first cut, graph 1 nohead back \
            linestyle series_count linewidth (chunk_start_count > 16 ? 0.3 : 0.8) * stroke
    }
    if (i == 1 || middle - 1.9 * strlen(words) > taken) {
        set label words at screen x_at(left + middle), y_at(floor_y + plot_height + 4) center \
            font font_of(6.5)
        taken = middle + 1.9 * strlen(words) + 4
    }
}
if (chunk_start_count > 1 && chunk_units[1] * unit_width <= 42) {
    set label 'partition' at screen x_at(margin), y_at(floor_y + plot_height + 4) font font_of(6.5)
}

gap = unit_width > 4 ? 0.1 : 0
stacked(n) = y_scale * ((n > 0 ? column('forward_s') : 0) + \
    (n > 1 ? column('input_gradient_s') : 0) + (n > 2 ? column('weight_gradient_s') : 0))
west(v) = column('first_unit') - 0.5 + gap
east(v) = column('first_unit') - 0.5 + column('units') - gap
plot for [i = 1:3] data using (west(0)):(0):(west(0)):(east(0)):(stacked(i - 1)):(stacked(i)) \
    with boxxyerror fillstyle solid noborder linecolor rgb colour[i]
