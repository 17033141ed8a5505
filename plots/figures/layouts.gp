stats data using 'samples_per_s' name 'speed' nooutput
y_label = 'replicas'
left = left + (replicas[replicas_count] < 1e4 ? 0 : 4)
plot_height = replicas_count * greater(names_nodes ? 18 : 12, lesser(30, 120.0 / replicas_count))
load 'frame.gp'
set xrange [0.5:partitions_count + 0.5]
set yrange [0.5:replicas_count + 0.5]
set tics scale 0
unset grid
set xtics ('' 1)
set ytics ('' 1)
set for [i = 1:partitions_count] xtics add (partitions[i] i)
set for [i = 1:replicas_count] ytics add (sprintf('%d', replicas[i]) i)

# From pale to dark, so that it reads the same in grey.
share(v) = column('samples_per_s') / speed_max
blend(pale, dark) = int(pale + (dark - pale) * share(0))
shade(v) = blend(240, 8) * 65536 + blend(246, 69) * 256 + blend(252, 148)
simulated(v) = strcol('evidence') eq 'simulated'
number(v) = v >= 1e6 ? three_digits(v / 1e6) . 'M' : v >= 1e4 ? three_digits(v / 1e3) . 'k' : \
    three_digits(v)
half_x = 0.5 - 0.8 * partitions_count / (width - left - right)
half_y = 0.5 - 0.8 * replicas_count / plot_height
cell_text(v) = sprintf(simulated(0) ? '(%s)' : '%s', number(column('samples_per_s')))
ink(v) = share(0) > 0.6 ? 0xffffff : 0
lift = names_nodes * 3.6 * replicas_count / plot_height
plot data using 'column':'row':(half_x):(half_y):(shade(0)) \
         with boxxyerror fillstyle solid noborder linecolor rgb variable, \
     data using 'column':(simulated(0) ? NaN : column('row')):(half_x):(half_y) \
         with boxxyerror fillstyle empty linecolor rgb 'black' linewidth 0.8 * stroke, \
     data using 'column':(column('row') + lift):(cell_text(0)):(ink(0)) with labels \
         textcolor rgb variable font font_of(partitions_count * 28 > width - left ? 6 : 7), \
     for [i = 1:names_nodes] data using 'column':(column('row') - lift):\
         (sprintf('on %d', column('nodes'))):(ink(0)) with labels textcolor rgb variable \
         font font_of(6)
