# A panel for each kind of evidence, with a lane for each partition. The y axis counts points.
lane_height = lesser(16, (lanes > 32 ? 144.0 : 112.0) / lanes)
panel_height = lanes * lane_height + 14
plot_height = panel_title_count * panel_height
y_label = 'partition'
left = lanes > 100 ? 32.0 : 27.0
load 'frame.gp'
set xrange [0:x_most]
set yrange [plot_height:0]
set border 1
unset grid
span = width - left - right
eval set_ticks('x', even_ticks(0, x_most, span / 35))
set ytics scale 0 ('' 0)
step = int(greater(round_step(8.0 / lane_height), 1))
do for [p = 1:panel_title_count] {
    top = (p - 1) * panel_height + 12
    set label panel_title[p] at graph 0, first top - 6.5
    set for [i = 0:lanes - 1:step] ytics add (sprintf('%d', i) top + (i + 0.5) * lane_height)
    set object rectangle from graph 0, first top - 0.5 \
        to graph 1, first top + lanes * lane_height + 0.5 front noclip \
        fillstyle empty border linecolor rgb '#555555' linewidth 0.5 * stroke \
            dashtype dash_of(panel_evidence[p] eq 'simulated' ? 'dashed' : 'solid')
}
lane(v) = (column('panel') - 1) * panel_height + 12 + (column('partition') + 0.5) * lane_height
box_start(v) = x_scale * column(start_column)
box_end(v) = x_scale * column(end_column)
box_width(v) = (box_end(0) - box_start(0)) / x_most * span
half = lane_height * (lane_height > 2 ? 0.42 : 0.5)
# A hairline parts boxes that are wide enough to spare it.
inset(v) = box_width(0) > 2 ? 0.15 * x_most / span : 0
eval "plot data using (x0 = box_start(0)):(y = lane(0)):(x0 + (cut = inset(0))):(box_end(0) - cut):\
    (y - half):(y + half):(rgb(colour[int(column('series'))])) \
    with boxxyerror fillstyle solid noborder \
        linecolor rgb variable" . (lane_height < 7.5 ? '' : extras)
